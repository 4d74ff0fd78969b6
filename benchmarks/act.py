"""A small ACT, trained by LeRobot on an export of `drive-camera`, before and after correction.

It needs `LEROBOT_PYTHON`: an interpreter with `lerobot`, `websockets` and `msgpack`. The
checkpoint is cached in the output directory.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import (
    CLI,
    OUTPUT_DIRECTORY,
    Sandbox,
    create_clean_environment,
    print_records,
    run_cli,
)

_TASK = "drive-camera"
_DEMONSTRATION_LABEL_COUNT, _CORRECTION_LABEL_COUNT, _EPISODE_COUNT = 1500, 600, 40
_TRAINING_OPTIONS = {
    "dataset.repo_id": "local/drive",
    "dataset.video_backend": "pyav",
    "policy.type": "act",
    "policy.device": "cpu",
    "policy.push_to_hub": "false",
    "policy.pretrained_backbone_weights": "null",
    "policy.use_vae": "false",
    "policy.dim_model": 64,
    "policy.n_heads": 4,
    "policy.dim_feedforward": 128,
    "policy.n_encoder_layers": 1,
    "policy.chunk_size": 10,
    "policy.n_action_steps": 10,
    "policy.dropout": 0,
    "policy.optimizer_lr": 1e-3,
    "policy.optimizer_lr_backbone": 1e-4,
    "policy.optimizer_fused": "true",
    "trackio.push_to_hub": "false",
    "batch_size": 16,
    "num_workers": 0,
    "steps": 500,
}


def main() -> None:
    """Train and serve the ACT, correct it through the graph, and evaluate both."""
    python = os.environ.get("LEROBOT_PYTHON")
    if not python:
        sys.exit("set LEROBOT_PYTHON to the interpreter of an environment with lerobot")
    checkpoint, run = OUTPUT_DIRECTORY / "act", OUTPUT_DIRECTORY / "act-corrections"
    shutil.rmtree(run, ignore_errors=True)
    with Sandbox() as sandbox:
        if not checkpoint.exists():
            _train_act(python, sandbox.directory, checkpoint)
        command = [*CLI, "serve", checkpoint, "--python", python, "--port", 0]
        server = sandbox.start_process(*command, stdout=subprocess.PIPE)
        assert server.stdout
        url = next(line for line in server.stdout if b"ws://" in line).split()[-1].decode()
        settings = ["expert=operator", f"labels={_CORRECTION_LABEL_COUNT}", f"base_policy={url}"]
        summary = run_cli("launch", _TASK, "--run", run, *settings)
        before = run_cli("eval", run, "--episodes", _EPISODE_COUNT, "--model", "base")
        after = run_cli("eval", run, "--episodes", _EPISODE_COUNT)
    record: dict[str, object] = {
        "ACT alone": f"{before['success_rate']:.0%}",
        "Corrected": f"{after['success_rate']:.0%}",
        "Labels": summary["labels"],
        "Steps": summary["steps"],
    }
    print_records(f"Success on {_EPISODE_COUNT} unseen episodes of {_TASK}", [record])


def _train_act(python: str, directory: Path, checkpoint: Path) -> None:
    run, dataset = directory / "demonstrations", directory / "dataset"
    settings = ["method=bc", f"labels={_DEMONSTRATION_LABEL_COUNT}", "learner.updates=1"]
    run_cli("train", _TASK, "--run", run, *settings)
    run_cli("export", run, "--to", "lerobot", dataset)
    options = _TRAINING_OPTIONS | {"dataset.root": dataset, "output_dir": checkpoint}
    arguments = [f"--{key}={value}" for key, value in options.items()]
    environment = create_clean_environment() | {"HF_HUB_OFFLINE": "1"}
    command = [python, "-m", "lerobot.scripts.lerobot_train", *arguments]
    subprocess.run(command, env=environment, check=True)
