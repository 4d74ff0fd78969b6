"""The time to write the theory page, and the recoverability of the bundled experts."""

import tempfile
from pathlib import Path

from benchmarks.common import CLI, SEEDS, measure_command, print_records, run_cli

# Small budgets leave each model a measurable performance gap.
_LABEL_COUNTS = {"drive": 100, "pick": 300}
_ESTIMATE_HEADERS = {
    "expert_value": "Expert return",
    "max_advantage": "Maximum absolute advantage",
    "error": "Error rate",
    "gap": "Performance gap",
}


def main() -> None:
    """Time the theory page, and run `theory recover` on a partly trained model of each task."""
    with tempfile.TemporaryDirectory() as directory:
        page_cost = measure_command(*CLI, "theory", "--out", Path(directory, "theory.html"))
        records = [_measure_recoverability(task, Path(directory, task)) for task in _LABEL_COUNTS]
    print_records(f"Recoverability. The theory page takes {page_cost.seconds:.1f} s", records)


def _measure_recoverability(task: str, run_directory: Path) -> dict[str, object]:
    label_count = _LABEL_COUNTS[task]
    run_cli("train", task, f"labels={label_count}", f"seed={SEEDS[0]}", "--run", run_directory)
    result = run_cli("theory", "recover", run_directory, "--probes", 300)
    record: dict[str, object] = {"Model": f"{task}, {label_count} labels"}
    for key, header in _ESTIMATE_HEADERS.items():
        record[header] = f"{result[key]['value']:.3f} ± {result[key]['error']:.3f}"
    record["Bound"] = f"{result['bound']:.2f}"
    fatal_shares = [f"{phase['fatal']}/{phase['probes']}" for phase in result["phases"]]
    record["Fatal probes by episode phase"] = ", ".join(fatal_shares)
    return record
