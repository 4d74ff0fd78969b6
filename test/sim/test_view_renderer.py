"""Rendering the console's view outside the control process."""

import os
import socket
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from dagger_ros.core.errors import DaggerError
from dagger_ros.sim.pick import PickEnv
from dagger_ros.sim.view_renderer import ViewRenderer
from support import wait_until


@contextmanager
def open_renderer(render, tick_seconds=0.02):
    frames, warnings = [], []
    with closing(ViewRenderer(render, frames.append, warnings.append, tick_seconds)) as renderer:
        yield renderer, frames, warnings


def poll_until(renderer, condition):
    wait_until(lambda: renderer.poll(is_watched=True) or condition(), 30)


def test_steps_proceed_during_a_frame_and_the_view_ends_on_the_last_state(tmp_path):
    state = [0]
    unblock_path = tmp_path / "unblock"

    def render():
        wait_until(unblock_path.exists, 10)
        return bytes(state)

    with open_renderer(render) as (renderer, frames, _):
        for value in range(1, 6):
            state[0] = value
            renderer.on_step(is_watched=True)
        assert not frames
        unblock_path.touch()
        poll_until(renderer, lambda: len(frames) == 2)
    assert frames == [b"\1", b"\5"]


def test_a_forked_pybullet_frame_equals_a_direct_one():
    with PickEnv("rgb_array") as env:
        env.reset(seed=1)
        env.step(np.ones(env.action_space.shape, np.float32))
        with open_renderer(lambda: env.render().tobytes()) as (renderer, frames, _):
            renderer.on_step(is_watched=False)
            assert not renderer._child_pid
            poll_until(renderer, lambda: frames)
            assert renderer._fork_succeeded
        assert frames == [env.render().tobytes()]


def test_a_renderer_behind_a_socket_is_used_only_by_the_control_process():
    client, server = socket.socketpair()

    def render():
        client.send(b"%d" % os.getpid())
        return b"frame"

    with client, server, open_renderer(render, tick_seconds=0.1) as (renderer, frames, warnings):
        renderer.on_step(is_watched=True)
        poll_until(renderer, lambda: frames)
        assert server.recv(100) == b"%d" % os.getpid()
    assert (frames, warnings) == ([b"frame"], [])


@pytest.mark.parametrize("cause", ["fails in a forked process", "render failed"])
def test_a_slow_or_failing_renderer_in_the_control_process_stops_the_view(cause):
    parent_pid = os.getpid()

    def render():
        if os.getpid() != parent_pid or cause == "render failed":
            raise DaggerError("render failed")
        time.sleep(0.02)
        return b"frame"

    with open_renderer(render) as (renderer, frames, warnings):
        wait_until(lambda: renderer.on_step(is_watched=True) or warnings, 30)
    assert cause in warnings[0]
    assert len(frames) <= 2
