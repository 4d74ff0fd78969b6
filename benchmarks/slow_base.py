"""Held ticks and command steps at 20 Hz, under a corrector whose base answers 300 ms late."""

import math
import os
import sys
import threading
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from std_msgs.msg import Float64MultiArray

from benchmarks.common import CLI, ROOT, Sandbox, print_records
from dagger_ros.data.run import Run
from dagger_ros.policies.base.lerobot_server import create_server
from dagger_ros.ros import topics

sys.path.insert(0, str(ROOT / "test"))
from probe import Probe

RATE, LATENCY_SECONDS, CHUNK_LENGTH, SECONDS = 20, 0.3, 20, 30
_MAX_CHANGE = 4.0
# Each chunk has its own offset, as a sampled policy's has.
_CHUNK_NOISE = 0.1
_FIRST_EPISODE_SECONDS = 8
_PHASE_SENSOR = {
    "topic": "/phase",
    "type": "std_msgs/msg/Float64MultiArray",
    "fields": ["data[0]", "data[1]"],
    "max_age": 1,
}
_DRIVE_ACTION = {
    "topic": "/cmd_vel",
    "type": "geometry_msgs/msg/Twist",
    "fields": ["linear.x"],
    "low": [-1],
    "high": [1],
    "max_change": [_MAX_CHANGE],
}
_CONFIG = {
    "rate": RATE,
    "labels": 100_000,
    "robot": {"observations": {"phase": _PHASE_SENSOR}, "actions": {"base": _DRIVE_ACTION}},
    "expert": {"controller": {"topics": {"base": "/expert/cmd_vel"}}},
}


def predict_late_chunk(request: dict[str, Any]) -> np.ndarray:
    """Return the next second of a sine wave, from the observed phase on."""
    time.sleep(LATENCY_SECONDS)
    phases = math.atan2(*request["observation.state"]) + np.arange(CHUNK_LENGTH) / RATE
    return 0.8 * np.sin(phases)[:, None] + np.random.default_rng().normal(0, _CHUNK_NOISE)


def main() -> None:
    """Train a corrector for one episode, and measure the next episode."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"  # The probe runs in this process.
    with Sandbox() as sandbox, create_server(predict_late_chunk, 1, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        config_path = sandbox.write_config(_CONFIG | {"base_policy": url})
        run_directory = sandbox.directory / "run"
        probe = sandbox.enter_context(Probe(int(sandbox.environment["ROS_DOMAIN_ID"])))
        commands = _start_robot(probe)
        policy_statuses = probe.collect_messages(topics.POLICY_STATUS)
        launcher = sandbox.start_process(*CLI, "launch", config_path, "--run", run_directory)
        probe.keep_armed_until(lambda: len(commands) > RATE * _FIRST_EPISODE_SECONDS)
        probe.call_trigger("success")
        probe.spin_until(lambda: policy_statuses[-1]["model"])
        commands.clear()
        probe.arm_robot()
        probe.spin_for(SECONDS)
        command_steps = np.abs(np.diff(commands))
        launcher.terminate()
        launcher.wait()
        rows = Run(run_directory).read_steps().to_pylist()
    # From the corrector's first tick to its last: the wait for the first chunk is not counted.
    indices = [row["index"] for row in rows if row["model"]]
    _print_results(rows[indices[0] : indices[-1]], command_steps)


def _start_robot(probe: Probe) -> list[float]:
    """Publish the sensor and the expert's commands, and return a list that fills with commands."""
    commands: list[float] = []
    node = probe.node
    node.create_subscription(Twist, "/cmd_vel", lambda twist: commands.append(twist.linear.x), 100)
    sensor = node.create_publisher(Float64MultiArray, "/phase", 1)
    expert = node.create_publisher(Twist, "/expert/cmd_vel", 1)

    def publish_messages() -> None:
        phase = time.monotonic()
        sensor.publish(Float64MultiArray(data=[math.sin(phase), math.cos(phase)]))
        command = Twist()
        command.linear.x = max(0.8 * math.sin(phase), 0.0)  # The base must not reverse.
        expert.publish(command)

    node.create_timer(0.5 / RATE, publish_messages)
    return commands


def _print_results(rows: list[dict[str, Any]], command_steps: np.ndarray) -> None:
    base_actions = [row["base_action"][0] for row in rows if row["base_action"]]
    record: dict[str, object] = {
        "Ticks": len(rows),
        "Held ticks": sum(row["driver"] == "hold" for row in rows),
        "Overridden ticks": sum(row["policy_action"] != row["base_action"] for row in rows),
        "Largest step of the base": f"{np.abs(np.diff(base_actions)).max():.3f}",
        "Largest command step": f"{command_steps.max():.3f}",
        "Rate limit": f"{_MAX_CHANGE / RATE:.3f}",
    }
    print_records(f"A base that answers {LATENCY_SECONDS} s late, at {RATE} Hz", [record])
