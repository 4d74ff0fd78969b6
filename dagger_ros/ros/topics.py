"""The graph's topics. Names are relative to the nodes' namespace."""

from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image, JointState, Joy
from std_msgs.msg import String, UInt8MultiArray


class Topic(NamedTuple):
    """A reliable topic. If it is `latched`, a late subscriber gets the last `depth` messages.

    Attributes:
        shared: Whether a fleet has one such topic, in the parent of its robots' namespaces.
    """

    name: str
    type: Any
    depth: int
    latched: bool = False
    shared: bool = False

    def for_robot(self, robot: str) -> Topic:
        """Return the topic of `robot`, relative to the namespace of a fleet's shared nodes."""
        return self._replace(name=f"{robot}/{self.name}") if robot else self

    @property
    def qos(self) -> QoSProfile:
        """The QoS profile of publishers and subscriptions."""
        durability = DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE
        return QoSProfile(depth=self.depth, durability=durability)


SPEC = Topic("spec", String, 1, latched=True)
OBSERVATION = Topic("observation", JointState, 2000)
POLICY_ACTION = Topic("policy/action", JointState, 10)
EXPERT_QUERY = Topic("expert/query", JointState, 1)
EXPERT_ACTION = Topic("expert/action", JointState, 10)
STEP = Topic("step", String, 2000)
BATCH = Topic("batch", JointState, 2000)
SPOOL_CHUNK = Topic("spool/chunk", UInt8MultiArray, 1)
SPOOL_RECEIPT = Topic("spool/receipt", String, 1)
MODEL = Topic("model", UInt8MultiArray, 4096, latched=True, shared=True)
POLICY_STATUS = Topic("policy/status", String, 1, latched=True)
EXPERT_STATUS = Topic("expert/status", String, 1, latched=True)
AGGREGATOR_STATUS = Topic("aggregator/status", String, 1, latched=True, shared=True)
TRAINER_STATUS = Topic("trainer/status", String, 1, latched=True, shared=True)
ROBOT_STATUS = Topic("robot/status", String, 1, latched=True)
EPISODE_STATUS = Topic("robot/episode", String, 1, latched=True)
TASK = Topic("robot/task", String, 1, latched=True)
COMMAND = Topic("command", String, 10)
TRAINER_COMMAND = Topic("trainer/command", String, 10, shared=True)
COMMAND_RESULT = Topic("command/result", String, 10, shared=True)
COMPARISON_STATUS = Topic("comparison/status", String, 1, latched=True, shared=True)
COMPARISON_MODEL = MODEL._replace(name="comparison/model")
COMPARISON_REPORT = Topic("comparison/report", String, 10, latched=True, shared=True)
CONSOLE_JOY = Topic("console/joy", Joy, 10, shared=True)
SELECTED = Topic("selected", String, 1, latched=True, shared=True)
VIEW = Topic("view/compressed", CompressedImage, 1, latched=True)
GAUGES = Topic("view/gauges", String, 1, latched=True)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, 100)


def get_camera_topic(index: int) -> Topic:
    """Return the topic of the preprocessed images of camera `index`."""
    return Topic(f"camera{index}", Image, OBSERVATION.depth)


def get_preview_topic(index: int) -> Topic:
    """Return the topic of the console's JPEG images of `Spec.all_cameras[index]`."""
    return VIEW._replace(name=f"view/camera{index}/compressed")


def get_full_size_topic(index: int) -> Topic:
    """Return the topic of the full-size images of `Spec.all_cameras[index]`."""
    return Topic(f"full_size/camera{index}", Image, 4)
