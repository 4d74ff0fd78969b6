"""DAgger on the room scenes, evaluated with one unseen room for each whole episode."""

import tempfile
import time

from benchmarks.common import SEEDS, print_records, run_cli, save_results

TASKS = ("drive-room", "pick-room")
EPISODE_COUNT = 30


def main() -> None:
    """Train each bundled config once."""
    records = [_train_and_evaluate(task, SEEDS[0]) for task in TASKS]
    save_results("rooms", records)
    print_records("Room scenes", records)


def _train_and_evaluate(task: str, seed: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as run_directory:
        start_time = time.perf_counter()
        summary = run_cli("train", task, f"seed={seed}", "--run", run_directory)
        seconds = time.perf_counter() - start_time
        options = ("--episodes", EPISODE_COUNT, "--seed", seed)
        evaluation = run_cli("eval", run_directory, "env_args.room_steps=0", *options)
    return {
        "Task": task,
        "Labels": summary["labels"],
        "Success rate": f"{evaluation['success_rate']:.0%}",
        "Wall time (s)": f"{seconds:.0f}",
    }
