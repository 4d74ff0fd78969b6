"""`python -m benchmarks [PART ...]`. Each part is a module with a `main` function."""

import importlib
import sys

from benchmarks.common import OUTPUT_DIRECTORY

DEFAULT_PARTS = (
    "bundled",
    "throughput",
    "peer",
    "metaworld",
    "metaworld_peer",
    "corrector",
    "slow_base",
    "ablation",
    "control",
    "growth",
    "operator",
    "faults",
    "goal_base",
    "theory",
    "sequential_test",
    "cameras",
    "rooms",
    "several_tasks",
    "modes",
    "layers",
    "camera_path",
    "console_latency",
    "console_review",
    "recording",
    "recording_kills",
    "frames",
    "exchange",
    "video_export",
    "video_import",
    "workers",
    "cluster",
    "fleet",
    "soak",
    "commands",
)
# These run only when they are named: they need downloads, a dataset, a GPU or 15 minutes.
PARTS = (*DEFAULT_PARTS, "pick_arm", "setup", "act", "encoders", "pusht", "pusht_images", "gpu")


def main() -> None:
    """Run the parts named on the command line, or `DEFAULT_PARTS`."""
    selected_parts = sys.argv[1:] or DEFAULT_PARTS
    unknown_parts = sorted(set(selected_parts) - set(PARTS))
    if unknown_parts:
        sys.exit(f"unknown benchmark {', '.join(unknown_parts)}; choose from {', '.join(PARTS)}")
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for part in selected_parts:
        importlib.import_module(f"benchmarks.{part}").main()


if __name__ == "__main__":
    main()
