"""Logging while stdout and stderr are blocked."""

import os
import re
import signal
import subprocess
import sys

from dagger_ros.ros import output_relay_process
from support import wait_until

LINE_COUNT = 3000
LOGGING_NODE = f"""
import pathlib, sys, warnings
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.entry_point import run_node

class LoggingNode(GraphNode):
    role = "policy"

    def poll(self):
        for index in range({LINE_COUNT}):
            self.get_logger().info(f"line {{index}} " + "x" * 500)
            print("y" * 500, flush=True)
        warnings.warn("last warning")
        self.get_logger().error("last line")
        pathlib.Path(sys.argv[1]).touch()
        self.poll = lambda: None

run_node(LoggingNode)
"""


def run_script(body):
    header = "import os, sys\nfrom dagger_ros.ros.output_relay import relay_output\n"
    return subprocess.run([sys.executable, "-c", header + body], capture_output=True, text=True)


def test_node_logs_without_blocking_on_a_full_pipe_and_reports_dropped_bytes(tmp_path):
    marker, log_directory = tmp_path / "logged", tmp_path / "log"
    with subprocess.Popen(
        [sys.executable, "-c", LOGGING_NODE, marker, "--ros-args", "-p", "config:=drive"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"ROS_LOG_DIR": str(log_directory)},
        text=True,
    ) as node:
        try:
            wait_until(marker.exists, 60)
        finally:
            node.send_signal(signal.SIGTERM)
        node.wait(20)  # The node also exits while nothing reads its output.
        output = node.stdout.read()
    assert "line 0 " in output
    assert re.search(r"\[\d+ bytes dropped while the output was blocked\]", output)
    assert output.index("last warning") < output.index("last line")
    assert len(output) < 1.2 * output_relay_process.MAX_BUFFER_BYTES
    assert not list(log_directory.glob("*.log"))


def test_streams_keep_their_destinations_and_order():
    result = run_script(
        "with relay_output():\n    print('a'); print('b', file=sys.stderr)\n"
        "print('c'); print('d', file=sys.stderr)"
    )
    assert (result.stdout, result.stderr) == ("a\nc\n", "b\nd\n")


def test_last_line_survives_sigkill():
    result = run_script("with relay_output():\n    os.write(2, b'last'); os.kill(os.getpid(), 9)")
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, "last")
