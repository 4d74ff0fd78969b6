"""The stand-in base under a deployed model and a gamepad, with fault injection."""

import os
import signal
import sys
import time

from geometry_msgs.msg import Twist
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool, String

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.policies import checkpoint
from dagger_ros.ros import topics, watchdog
from dagger_ros.ros.topics import Topic
from support import CLI, ROOT, create_network

STANDIN_DIRECTORY = ROOT / "test" / "standins"
BASE_CONFIG = STANDIN_DIRECTORY / "base.yaml"
# For each fault: its timeout in seconds, and the reason that the robot node should report.
FAULTS = {
    "stale lidar": (0.3, "scan is stale"),
    "odometry not finite": (0.3, "finite twist.twist.linear.x"),
    "silent joystick": (0.3, "joystick is silent"),
    "frozen policy": (0.0, "policy has not answered"),
    "disarm service": (0.0, "on request"),
    "stop button": (0.0, "on request"),
    "e-stop": (0.0, "e-stop"),
    "stop button, blocked terminal": (0.0, "on request"),
    "SIGSTOP of the robot node": (watchdog.STALL_SECONDS, "robot node stalled"),
    "Ctrl-Z": (watchdog.STALL_SECONDS, "robot node stalled"),
}
# Faults that keep the robot from reporting to the terminal until they end.
SILENCING_FAULTS = ("stop button, blocked terminal", "SIGSTOP of the robot node", "Ctrl-Z")
TERMINATING_FAULTS = (
    "SIGINT",
    "SIGTERM",
    "SIGQUIT",
    "SIGKILL",
    "killed policy",
    "killed robot node",
)
# With these, a test's own start-up load does not disarm the robot, but an injected fault does.
LONG_TIMEOUTS = (
    "reply_timeout=1",
    "robot.observations.scan.max_age=1",
    "robot.observations.speed.max_age=1",
    "expert.joystick.timeout=1",
)


def get_standin_command(name, *arguments):
    return [sys.executable, STANDIN_DIRECTORY / f"{name}.py", *arguments]


def write_turning_model(path):
    """Write a model that always asks the base to turn at 100 rad/s."""
    spec = create_config_spec(loader.load_config(BASE_CONFIG, {"rate": 20}))
    model = create_network(spec, members=1)
    model.layers[1].weight.data.zero_()
    model.output_normaliser.offset[1] = 100
    path.write_bytes(checkpoint.encode_checkpoint(model, 1))
    return path


class DeployedBase:
    def __init__(self, start_job, probe, model, *overrides):
        self.probe, self.commands = probe, []
        self.joy = Joy(axes=[0.0] * 8, buttons=[0] * 11)
        self.is_repeating = True
        node = probe.node
        node.create_subscription(Twist, "/cmd_vel", self._record_command, 100)
        self.statuses = probe.collect_messages(topics.ROBOT_STATUS)
        self.diagnostics = probe.collect_messages(topics.DIAGNOSTICS)
        self.gamepad = probe.create_publisher(Topic("/joy", Joy, 1))
        self.faults = probe.create_publisher(Topic("/fault", String, 1))
        self.estop = probe.create_publisher(Topic("/estop", Bool, 1))
        self.timer = node.create_timer(0.02, self._repeat_joy)
        settings = ["expert=joystick", "console.enabled=false", "rate=20", *overrides]
        self.job = start_job(
            *CLI, "deploy", BASE_CONFIG, *settings, "--model", model, use_terminal=True
        )
        probe.spin_until(lambda: self.statuses and self.faults.get_subscription_count())
        probe.spin_until(self.estop.get_subscription_count)
        self.nodes = self.job.get_node_processes()

    def _repeat_joy(self):
        if self.is_repeating:
            self.gamepad.publish(self.joy)

    def _record_command(self, message):
        self.commands.append((time.monotonic(), message.linear.x, message.angular.z))

    def set_button(self, button, is_pressed=1):
        self.joy.buttons[button] = is_pressed
        self.gamepad.publish(self.joy)

    def arm(self):
        """Arm the robot, and wait until the model turns it."""
        self.probe.arm_robot()
        self.commands.clear()
        self.probe.keep_armed_until(lambda: self.commands and self.commands[-1][2] == 3)

    def measure_hold_latency(self, fault):
        if "blocked terminal" in fault:
            self.job.block_terminal(True)
            for is_pressed in (1, 0):  # There is nothing to undo, which the robot node logs.
                self.set_button(3, is_pressed)
                self.probe.spin_for(0.1)
        start_time = time.monotonic()
        self.set_fault(fault, True)
        hold_times = self.probe.spin_until(
            lambda: [
                stamp for stamp, *speeds in self.commands if stamp > start_time and not any(speeds)
            ]
        )
        return hold_times[0] - start_time

    def set_fault(self, fault, is_active):
        sensor_faults = {"stale lidar": "/scan", "odometry not finite": "nan"}
        if fault in sensor_faults:
            self.faults.publish(String(data=sensor_faults[fault] if is_active else ""))
        elif fault == "silent joystick":
            self.is_repeating = not is_active
        elif fault == "frozen policy":
            self.nodes["policy"].send_signal(signal.SIGSTOP if is_active else signal.SIGCONT)
        elif fault == "SIGSTOP of the robot node":
            self.nodes["robot"].send_signal(signal.SIGSTOP if is_active else signal.SIGCONT)
        elif fault == "Ctrl-Z":
            self.job.signal_process_group(signal.SIGTSTP if is_active else signal.SIGCONT)
        elif fault.startswith("stop button"):
            self.set_button(6, int(is_active))
            if not is_active:
                self.job.block_terminal(False)
        elif fault == "e-stop":
            self.estop.publish(Bool(data=is_active))
        elif fault == "disarm service" and is_active:
            self.probe.call_trigger("disarm")
        elif fault.startswith("killed"):
            self.nodes[fault.split()[1]].kill()
        elif fault in TERMINATING_FAULTS:
            os.killpg(self.job.process.pid, signal.Signals[fault])

    def has_diagnostic(self, phrase):
        statuses = [status for array in self.diagnostics for status in array.status]
        return any(phrase in status.message for status in statuses)
