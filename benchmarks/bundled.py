"""Success rates of DAgger and behaviour cloning on the bundled tasks."""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tqdm import tqdm

from benchmarks.common import SEEDS, print_table, run_cli, save_results

CASES = {
    "drive": ["drive"],
    "drive, lidar only": ["drive", "env_args.odometry=false"],
    "pick": ["pick"],
}
METHODS = ("dagger", "bc")


def main() -> None:
    """Train each case with each method and seed, and evaluate it on 100 unseen episodes."""
    jobs = list(product(CASES, METHODS, SEEDS))
    with ThreadPoolExecutor(2) as pool:
        results = tqdm(pool.map(_train_and_evaluate, jobs), total=len(jobs))
        success_rates = dict(zip(jobs, results, strict=True))
    save_results("bundled", [[*job, rate] for job, rate in success_rates.items()])

    def format_cell(case: str, method: str) -> str:
        rates = [success_rates[case, method, seed] for seed in SEEDS]
        return f"{statistics.fmean(rates):.1%} ({min(rates):.0%} to {max(rates):.0%})"

    print_table(
        "Success rate: mean (minimum to maximum over seeds)",
        ["Task", "DAgger", "Behaviour cloning"],
        [[case, *(format_cell(case, method) for method in METHODS)] for case in CASES],
    )


def _train_and_evaluate(job: tuple[str, str, int]) -> float:
    """Return the success rate of the best model."""
    case, method, seed = job
    with tempfile.TemporaryDirectory() as run_directory:
        run_cli("train", *CASES[case], f"method={method}", f"seed={seed}", "--run", run_directory)
        return run_cli("eval", run_directory, "--episodes", 100, "--seed", seed)["success_rate"]
