"""A robot of simulated servos behind the real command filter, on a simulated clock."""

import numpy as np

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.action_adapters import HAND_BACK_SECONDS, create_adapter
from dagger_ros.control.command_filter import Channel, CommandFilter
from dagger_ros.control.joint_monitor import JointMonitor
from dagger_ros.control.robot import Robot, StepResult

RATE, MAX_AGE = 20, 0.12
JOINTS = {"topic": "/commands", "type": "std_msgs/msg/Float64MultiArray", "joints": ["a", "b"]}
ACTIONS = {
    "velocity": JOINTS | {"control": "velocity", "low": -0.5, "high": 1, "max_change": 4},
    "position": JOINTS | {"control": "position", "low": -1, "high": 1, "max_change": 1},
    "relative": JOINTS
    | {"control": "relative", "low": -0.02, "high": 0.02, "position_low": -1, "position_high": 1},
    "switch": JOINTS | {"joints": ["finger"], "switch": [0.0, 0.04]},
}
POSE = {
    "topic": "/target",
    "type": "geometry_msgs/msg/PoseStamped",
    "state": "/pose",
    "relative_to": "base",
    "orientation": [1, 0, 0, 0],
    "max_angle": 1.0,
}
BOX_LOW, BOX_HIGH = [-1, -1, -1], [1, 1, 1]
# One case for each control mode, and for each command type that is not an array.
BINDINGS = ACTIONS | {
    "joint_state": ACTIONS["position"] | {"type": "sensor_msgs/msg/JointState"},
    "joint_jog": ACTIONS["velocity"] | {"type": "control_msgs/msg/JointJog", "control": None},
    "gripper": ACTIONS["position"]
    | {"type": "control_msgs/action/GripperCommand", "joints": ["a"], "max_effort": 20},
    "absolute_pose": POSE
    | {"control": "position", "low": BOX_LOW, "high": BOX_HIGH, "max_change": [1, 2]},
    "relative_pose": POSE
    | {"control": "relative", "low": [-0.05, -0.1], "high": [0.05, 0.1]}
    | {"position_low": BOX_LOW, "position_high": BOX_HIGH},
}


def create_config(mode, settings=None, **action):
    observation = {"topic": "/x", "type": "std_msgs/msg/Float64", "fields": ["data"]}
    robot = {"observations": {"x": observation}, "actions": {"arm": BINDINGS[mode] | action}}
    return loader.apply_overrides(
        {"rate": RATE, "robot": robot, "expert": "joystick"}, settings or {}
    )


class ServoRobot(Robot):
    """Each tick, a position servo covers `gain` of the distance to its target plus `droop`.

    Attributes:
        published: Each published command, as (is_hold, values).
        reading: If set, replaces the measured positions.
    """

    def __init__(self, config, positions=(0.5, -0.5), droop=0.0, gain=0.6):
        self.action = config.robot.actions["arm"]
        self.spec = create_config_spec(config)
        self.positions = np.array(positions[: len(self.action.names)], float)
        self.droop, self.gain, self.target = droop, gain, self.positions - droop
        self.now, self.published = 0.0, []
        self.reading, self.is_stale, self.estop_pressed = None, False, False
        self.joints = None
        if not self.action.switch:
            self.joints = JointMonitor("arm", self.action, RATE, MAX_AGE, lambda: self.now)
        channel = Channel(create_adapter(self.action, RATE), slice(None), self.joints)
        blend_ticks = config.seconds_to_ticks(HAND_BACK_SECONDS)
        self.command_filter = CommandFilter(self.spec.action, [channel], blend_ticks)
        self._velocity = 0.0
        self.advance()

    def advance(self, tick_count=1):
        for _ in range(tick_count):
            self.now += 1 / RATE
            if self.action.is_positional:
                error = self.target + self.droop - self.positions
                self.positions = self.positions + self.gain * error
            else:
                self.positions = self.positions + (self.gain > 0) * self._velocity / RATE
            if self.joints and not self.is_stale:
                self.joints.update(
                    self.positions if self.reading is None else self.reading, self.now
                )

    def move(self, action=None, stick=None, tick_count=1):
        """Execute a policy's action or an operator's deflection, and return the last command."""
        for _ in range(tick_count):
            if stick is None:
                command = self.command_filter.apply("policy", np.array(action, float))
            else:
                stick = np.array(stick, float)
                converted = self.command_filter.convert_stick(stick)
                command = self.command_filter.apply("expert", converted, stick)
            self.apply(command)
            self.advance()
        return command

    def settle(self):
        """Hold for a second, and then release the topics."""
        self.hold()
        self.advance(RATE)
        self.command_filter.release()

    def reset(self, seed):
        self.episode_step_count = 0

    def observe(self):
        return np.zeros(1)

    def get_privileged_state(self):
        return np.zeros(1)

    def get_fault(self):
        if self.estop_pressed:
            return "the e-stop is pressed"
        if self.joints and not self.joints.is_fresh():
            return "the joints are stale"
        return self.command_filter.get_fault()

    def apply(self, command):
        self._publish(command)
        self.episode_step_count += 1
        return StepResult(0.0, None, None)

    def hold(self):
        super().hold()
        if self.published:
            self._publish(self.command_filter.hold())

    def _publish(self, command):
        (values,) = command.values
        if values is None:
            return
        self.published.append((command.driver == "hold", values.copy()))
        if self.action.is_positional:
            self.target = values
        elif not self.action.switch:
            self._velocity = values
