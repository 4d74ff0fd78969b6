"""Per-publisher input checks, over real DDS."""

import time
from functools import partial

import pytest
import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.experimental import EventsExecutor
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Bool

from dagger_ros.config.observation import ObservationConfig
from dagger_ros.ros import subscriptions, topics
from dagger_ros.ros.estop import EStop
from dagger_ros.ros.input_checks import JointPublisherCheck
from dagger_ros.ros.sensors import Sensor
from dagger_ros.ros.topics import Topic
from support import CLI

pytestmark = pytest.mark.real_time


@pytest.fixture
def create_node(probe):
    """Create further nodes, which only publish, in the probe's context."""
    nodes = []

    def create_node(name):
        nodes.append(rclpy.create_node(name, context=probe.context))
        return nodes[-1]

    yield create_node
    for node in nodes:
        node.destroy_node()


def test_pressed_estop_is_not_released_by_another_publisher(probe, create_node):
    probe.executor.remove_node(probe.node)
    probe.executor = EventsExecutor(context=probe.context)  # The robot node's executor.
    probe.executor.add_node(probe.node)
    latched_qos, presses = Topic("/estop", Bool, 1, latched=True).qos, []
    pendant_node = create_node("pendant")
    pendant = pendant_node.create_publisher(Bool, "/estop", latched_qos)
    pendant.publish(Bool(data=True))
    bumper = create_node("bumper").create_publisher(Bool, "/estop", 1)
    probe.node.create_timer(0.01, lambda: bumper.publish(Bool(data=False)))
    estop = EStop(probe.node, "estop", lambda: presses.append(True))
    probe.spin_until(lambda: presses)
    probe.spin_for(0.2)
    assert estop.get_fault() == "the e-stop is pressed"

    pendant_node.destroy_publisher(pendant)
    probe.spin_until(lambda: "/pendant left /estop" in estop.get_fault())
    probe.spin_for(0.2)
    assert "/pendant left /estop" in estop.get_fault()

    pendant_node.create_publisher(Bool, "/estop", latched_qos).publish(Bool(data=False))
    probe.spin_until(lambda: not estop.get_fault())


def test_sensor_goes_stale_when_its_delay_grows(probe):
    config = ObservationConfig(
        topic="/p", type="geometry_msgs/msg/PointStamped", fields=["point.x"]
    )
    sensor, publisher = Sensor("p", config), probe.create_publisher(Topic("/p", PointStamped, 1))
    subscriptions.subscribe_sensors(probe.node, [sensor])

    def publish_point():
        message = PointStamped()
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(time.time_ns() // 4, 10**9)
        publisher.publish(message)

    probe.node.create_timer(0.02, publish_point)
    probe.spin_until(lambda: not sensor.get_fault(time.monotonic()))
    probe.spin_until(
        lambda: "delay between stamp and arrival" in sensor.get_fault(time.monotonic())
    )


def test_doctor_names_a_relay_and_conflicting_joint_publishers(probe, create_node):
    check = JointPublisherCheck(probe.node, "/joint_states", ["pan", "lift", "finger"])
    joints_by_node = {
        "arm_driver": ["pan", "lift", "wheel"],
        "gripper_driver": ["finger", "wheel"],
        "joint_state_publisher": ["lift"],
        "base_joint_state_publisher": ["wheel"],
    }
    for name, joints in joints_by_node.items():
        publisher = create_node(name).create_publisher(JointState, "/joint_states", 1)
        probe.node.create_timer(0.02, partial(publisher.publish, JointState(name=joints)))
    probe.spin_until(lambda: len(list(check.find_problems())) > 1)
    probe.spin_for(0.2)
    relay, conflict = check.find_problems()
    assert "joints lift from joint_state_publisher, a joint_state_publisher relay" in relay
    assert (
        "conflicting publishers of the joints lift: arm_driver and joint_state_publisher"
        in conflict
    )


def test_wrong_layout_holds_with_its_reason_and_an_idle_gamepad_does_not_interrupt(
    tmp_path, start_job, probe
):
    statuses = probe.collect_messages(topics.ROBOT_STATUS)
    steps = probe.collect_messages(topics.STEP)
    operator_gamepad, idle_gamepad = (
        probe.create_publisher(Topic("/joy", Joy, 1)) for _ in range(2)
    )
    rest_axes = [0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0]
    joy = Joy(axes=[0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0], buttons=[0] * 16)
    probe.node.create_timer(0.02, lambda: operator_gamepad.publish(joy))

    def publish_idle_gamepad():
        if steps:
            idle_gamepad.publish(Joy(axes=rest_axes, buttons=[0] * 11))

    probe.node.create_timer(0.02, publish_idle_gamepad)
    settings = ["expert=joystick", "console.enabled=false", "rate=20", "reply_timeout=2"]
    start_job(
        *CLI, "launch", "drive", *settings, "expert.joystick.timeout=2", "--run", tmp_path / "run"
    )
    probe.spin_until(lambda: statuses and "Bluetooth Xbox gamepad" in statuses[-1]["reason"])
    assert not steps

    joy.axes, joy.buttons = rest_axes, [0] * 11
    probe.spin_until(lambda: "take-over" in statuses[-1]["reason"])
    joy.axes[0], joy.buttons[4] = 0.5, 1
    probe.spin_until(lambda: len(steps) > 20)
    driven_steps = [step for step in steps if step["driver"] != "hold"]
    assert len(driven_steps) > 10
    assert all(step["action"] == [0, 1.25] for step in driven_steps)
