"""Renders a stored episode of a simulation again, from its seed and its actions."""

import os
import signal
import threading
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.console.playback import EpisodePlayback
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.operator_view import compress_jpeg
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.data import columns
from dagger_ros.data.run import Run

_NICENESS = 15
_TOLERANCE = 1e-3


class _Request(NamedTuple):
    """The actions before the requested step, and the observation that they must lead to."""

    run_directory: Path
    episode: int
    task: str
    actions: NDArray[np.float32]
    observation: NDArray[np.float32]


def is_bundled(env: str) -> bool:
    """Return whether simulating `env` runs none of the run's own code."""
    return env.startswith("dagger_ros.sim.")


class Resimulator:
    """Simulates in a low-priority process, since a renderer would block the operator's input."""

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._executor: ProcessPoolExecutor | None = None

    def render_jpeg(self, playback: EpisodePlayback, row: int) -> Future[bytes]:
        """Return the scene at step `row`. The future fails unless the step is reproduced."""
        steps = playback.steps
        request = _Request(
            self._run_directory,
            episode=steps["episode"][0].as_py(),
            task=steps["task"][0].as_py(),
            actions=columns.to_matrix(steps, "action")[:row],
            observation=np.array(steps["observation"][row].as_py(), np.float32),
        )
        if self._executor:
            with suppress(BrokenExecutor):
                return self._executor.submit(_render_request, request)
        self._executor = ProcessPoolExecutor(1, get_context("spawn"), _initialize_worker)
        return self._executor.submit(_render_request, request)

    def close(self) -> None:
        """End the process."""
        if self._executor:
            self._executor.terminate_workers()


class _Replay:
    """The worker's simulation. It continues from its last step where it can."""

    def __init__(self, run_directory: Path) -> None:
        from dagger_ros.sim.simulation import GymnasiumRobot, get_image_render_mode

        self._config = Run(run_directory).load_config()
        if is_bundled(self._config.env):
            self._config = self._config.model_copy(update={"code": []})
        if not get_image_render_mode(self._config):
            raise DaggerError(f"the environment {self._config.env!r} renders no images")
        self._simulation = GymnasiumRobot(self._config, render_mode="rgb_array")
        self._episode: int | None = None

    def render_jpeg(self, request: _Request) -> bytes:
        simulation = self._simulation
        if request.episode != self._episode or simulation.episode_step_count > len(request.actions):
            self._episode = None
            simulation.requested_task = request.task
            simulation.reset(derive_seed(self._config.seed, SeedStream.EPISODE, request.episode))
            self._episode = request.episode
        for action in request.actions[simulation.episode_step_count :]:
            simulation.step(action.astype(np.float64))
        observation = simulation.observe()
        is_reproduced = observation.shape == request.observation.shape and np.allclose(
            observation, request.observation, rtol=_TOLERANCE, atol=_TOLERANCE
        )
        if not is_reproduced:
            raise DaggerError("the simulation does not reproduce the stored observation")
        return compress_jpeg(simulation.render())


_replay: _Replay | None = None


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this process even if the console is killed."""
    if parent := parent_process():
        parent.join()
        os._exit(0)


def _render_request(request: _Request) -> bytes:
    global _replay
    _replay = _replay or _Replay(request.run_directory)
    return _replay.render_jpeg(request)
