"""PushT from keypoints: `import` and `fit` on the 206 human demonstrations, with no settings.

It needs `gym-pusht`, and `PUSHT_DATASET`: the directory of a copy of `lerobot/pusht_keypoints`.
The demonstrations are by Chi et al. (2023). Success is 95% coverage within 300 steps.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import dagger_ros
from benchmarks.common import CLI, OUTPUT_DIRECTORY, print_records, save_results
from dagger_ros.policies.policy import Policy

_EPISODE_SEEDS = range(200)
# The dataset's name for each part of the environment's observation.
_FEATURE_NAMES = {"agent_pos": "state", "environment_state": "environment_state", "pixels": "image"}


def get_keypoint_dataset() -> Path:
    """Return the directory that `PUSHT_DATASET` names, or exit if it is not set."""
    dataset = os.environ.get("PUSHT_DATASET")
    if not dataset:
        sys.exit("set PUSHT_DATASET to the directory of the PushT keypoints dataset")
    return Path(dataset)


def create_env(observation_type: str) -> gym.Env[Any, Any]:
    """Return the environment with the given `obs_type`."""
    return gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type=observation_type)


def run_episode(env: gym.Env[Any, Any], policy: Policy, seed: int) -> tuple[bool, float]:
    """Return whether the episode succeeded, and its highest reward."""
    observation, _ = env.reset(seed=seed)
    policy.reset()
    max_reward = 0.0
    while True:
        features = {_FEATURE_NAMES[key]: value for key, value in observation.items()}
        observation, reward, is_success, is_truncated, _ = env.step(policy(features))
        max_reward = max(max_reward, float(reward))
        if is_success or is_truncated:
            return bool(is_success), max_reward


def run_benchmark(part: str, title: str, dataset: Path, env: gym.Env[Any, Any]) -> None:
    """Train on `dataset`, evaluate in `env`, and print the results."""
    run = OUTPUT_DIRECTORY / part
    shutil.rmtree(run, ignore_errors=True)

    start_time, start_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
    subprocess.run([*CLI, "import", dataset, "--run", run], check=True)
    subprocess.run([*CLI, "fit", run], check=True)
    seconds = time.perf_counter() - start_time
    cpu_seconds = _get_child_cpu_seconds() - start_cpu_seconds

    policy = dagger_ros.load_policy(run)
    episodes = [run_episode(env, policy, seed) for seed in _EPISODE_SEEDS]
    success_rate, mean_max_reward = np.mean(episodes, axis=0)
    save_results(part, {"seconds": seconds, "cpu_seconds": cpu_seconds, "episodes": episodes})
    record: dict[str, object] = {
        "Success": f"{success_rate:.1%}",
        "Mean best reward": f"{mean_max_reward:.3f}",
        "Wall time, s": f"{seconds:.0f}",
        "CPU time, s": f"{cpu_seconds:.0f}",
    }
    print_records(f"{title}, {len(episodes)} episodes", [record])


def main() -> None:
    """Run the benchmark on the keypoints."""
    dataset = get_keypoint_dataset()
    env = create_env("environment_state_agent_pos")
    run_benchmark("pusht", "PushT from keypoints", dataset, env)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
