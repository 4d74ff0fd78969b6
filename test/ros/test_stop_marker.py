"""A node's exit status on a signal, with and without `ros2 launch`."""

import signal
import sys

import pytest

from dagger_ros.ros import graph, stop_marker, topics

NODE_CODE = "from dagger_ros.nodes.expert import main; main()"
STARTUP_CODE = "import os, sys, dagger_ros.nodes; os.kill(os.getpid(), int(sys.argv[1])); input()"


@pytest.mark.parametrize("has_marker", [True, False])
def test_stopped_node_exits_with_zero_only_if_it_writes_a_marker(
    tmp_path, start_job, probe, has_marker
):
    marker = tmp_path / "marker"
    env = {stop_marker.MARKER_PATH_VARIABLE: str(marker)} if has_marker else {}
    heartbeats = probe.collect_messages(topics.DIAGNOSTICS)
    node = start_job(sys.executable, "-c", NODE_CODE, "--ros-args", "-p", "config:=drive", env=env)
    probe.spin_until(lambda: heartbeats)
    node.signal_process_group(signal.SIGINT)
    assert node.wait() == (0 if has_marker else graph.EXIT_STOPPED)
    assert marker.exists() == has_marker


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_startup_exits_cleanly(tmp_path, start_job, signal_number):
    marker = tmp_path / "marker"
    env = {stop_marker.MARKER_PATH_VARIABLE: str(marker)}
    node = start_job(sys.executable, "-c", STARTUP_CODE, int(signal_number), env=env)
    assert (node.wait(), node.stderr) == (0, "")
    assert marker.exists()
