"""Helpers for the tests of the PyBullet tasks."""

import os
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np


class Transition(NamedTuple):
    """The result of `gymnasium.Env.step`."""

    observation: dict[str, np.ndarray]
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def ending(self):
        """The terminated, truncated and success flags."""
        return self.terminated, self.truncated, self.info["is_success"]


def repeat_action(env, action, step_count):
    """Apply `action` for `step_count` steps or until the episode ends. Return the last step."""
    for _ in range(step_count):
        transition = Transition(*env.step(np.array(action, np.float32)))
        if transition.terminated or transition.truncated:
            break
    return transition


def run_expert(env, expert, stop_condition=lambda observation: False):
    """Apply the expert's actions until `stop_condition` or the episode's end. Return the steps."""
    transitions = []
    while True:
        action = expert(env.privileged_state())
        assert action in env.action_space
        transition = Transition(*env.step(action))
        assert transition.observation in env.observation_space
        transitions.append(transition)
        if transition.terminated or transition.truncated or stop_condition(transition.observation):
            return transitions


def assert_rendering_has_no_side_effects(env, hash_episode):
    frames = []

    def record_frame():
        if len(frames) < 3:
            frames.append(rendering_env.render())

    with type(env)("rgb_array") as rendering_env:
        episode_hash = hash_episode(rendering_env, 1, record_frame)
    assert episode_hash == hash_episode(env, 1)
    assert (frames[0].shape, frames[0].dtype) == ((240, 320, 3), np.uint8)
    assert (frames[0] != frames[2]).any()


def run_python(code, command_prefix=()):
    return subprocess.run(
        [*command_prefix, sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )


def hash_episode_in_subprocess(test_path, env_class, render_mode=None, command_prefix=()):
    """Return the stdout and stderr of a process that prints `hash_episode` of `test_path`."""
    code = (
        f"import runpy; names = runpy.run_path({test_path!r})\n"
        f"env = names[{env_class.__name__!r}]({render_mode!r})\n"
        "print(names['hash_episode'](env, 1))"
    )
    process = run_python(code, command_prefix)
    return process.stdout, process.stderr
