"""The stand-in arm learns pick-and-place from cameras with a leader arm, and is then deployed.

It runs in real time, by config alone. The operator is simulated.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import CLI, OUTPUT_DIRECTORY, ROOT, Sandbox, print_records, save_results
from dagger_ros.ros import topics

sys.path.insert(0, str(ROOT / "test"))
from probe import Probe

STANDIN_DIRECTORY = ROOT / "test" / "standins"
CONFIG_PATH = STANDIN_DIRECTORY / "pick_arm.yaml"
TRAINING_EPISODE_COUNT, DEPLOYED_EPISODE_COUNT = 100, 50
_EPISODES_PER_ROW = 20
_MAX_SECONDS_PER_EPISODE = 30
# The stand-ins and the trainer share the CPU with the graph.
_SENSOR_TIMEOUTS = [f"robot.observations.{name}.max_age=2" for name in ("joints", "front", "wrist")]
_TIMEOUTS = ["reply_timeout=2", *_SENSOR_TIMEOUTS]
_DEVICE_TIMEOUTS = ["expert.joystick.timeout=2", "expert.leader.timeout=2"]

type Steps = list[dict[str, Any]]


def main() -> None:
    """Train, export and deploy. The deployment has no operator, and new cube positions."""
    directory = OUTPUT_DIRECTORY / "pick_arm"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    start_time = time.monotonic()
    training = train_policy(directory / "run")
    training_minutes = (time.monotonic() - start_time) / 60
    model_path = directory / "policy.onnx"
    subprocess.run([*CLI, "export", directory / "run", "--to", "onnx", model_path], check=True)
    deployment = deploy_policy(model_path)
    records = [
        _summarize_episodes(f"Training, from {index * _EPISODES_PER_ROW + 1}", list(episodes))
        for index, episodes in enumerate(batched(training, _EPISODES_PER_ROW, strict=False))
    ]
    records.append(_summarize_episodes("Deployed", deployment))
    save_results("pick_arm", {"training_minutes": training_minutes, "episodes": records})
    print_records(f"Pick-and-place, after {training_minutes:.1f} minutes of training", records)


def train_policy(run_directory: Path) -> list[Steps]:
    """Return the episodes of a session with the simulated operator."""
    with Sandbox() as sandbox:
        sandbox.start_process(sys.executable, STANDIN_DIRECTORY / "pick_arm.py", 100)
        sandbox.start_process(sys.executable, STANDIN_DIRECTORY / "leader_arm.py")
        settings = [*_TIMEOUTS, *_DEVICE_TIMEOUTS, "console.enabled=false"]
        arguments = ["launch", CONFIG_PATH, *settings, "--run", run_directory]
        return _run_graph(sandbox, arguments, TRAINING_EPISODE_COUNT)


def deploy_policy(model_path: Path) -> list[Steps]:
    """Return the episodes of a deployment."""
    with Sandbox() as sandbox:
        sandbox.start_process(sys.executable, STANDIN_DIRECTORY / "pick_arm.py", 101)
        arguments = ["deploy", CONFIG_PATH, *_TIMEOUTS, 'expert=""', "--model", model_path]
        return _run_graph(sandbox, arguments, DEPLOYED_EPISODE_COUNT)


def _run_graph(sandbox: Sandbox, arguments: list[Any], episode_count: int) -> list[Steps]:
    """Arm the robot, and again after any stall, until `episode_count` episodes have ended."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"  # The probe runs in this process.
    graph = sandbox.start_process(*CLI, *arguments, stdout=sys.stderr)
    episodes: list[Steps] = [[]]
    with Probe(int(sandbox.environment["ROS_DOMAIN_ID"])) as probe:
        new_steps = probe.collect_messages(topics.STEP)

        def is_finished() -> bool:
            for step in new_steps:
                episodes[-1].append(step)
                if step["ending"]:
                    episodes.append([])
            new_steps.clear()
            return len(episodes) > episode_count

        probe.keep_armed_until(is_finished, episode_count * _MAX_SECONDS_PER_EPISODE)
    graph.send_signal(signal.SIGINT)
    graph.wait()
    return episodes[:episode_count]


def _summarize_episodes(name: str, episodes: list[Steps]) -> dict[str, object]:
    takeover_counts = [_count_takeovers(steps) for steps in episodes]
    successes = [bool(steps[-1]["success"]) for steps in episodes]
    unaided = [
        is_success and not n for is_success, n in zip(successes, takeover_counts, strict=True)
    ]
    actions = [np.array([step["action"][:-1] for step in steps]) for steps in episodes]
    arm_steps = [np.diff(episode_actions, axis=0) for episode_actions in actions]
    largest_step = np.abs(np.concatenate(arm_steps)).max()
    return {
        "Episodes": name,
        "Unaided successes": f"{sum(unaided)} of {len(episodes)}",
        "Takeovers": sum(takeover_counts),
        "Labels": sum(step["asked"] for steps in episodes for step in steps),
        "Largest command step (rad)": f"{largest_step:.3f}",
    }


def _count_takeovers(steps: Steps) -> int:
    flags = [False, *(step["engaged"] for step in steps)]
    return sum(is_engaged and not was_engaged for was_engaged, is_engaged in pairwise(flags))
