"""Nodes of different versions in one graph."""

import sys

import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import Announcement
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.protocol import PROTOCOL_VERSION
from support import SPEC, assert_clear_error, write_toy_config

OWN_VERSION = f"this node uses message protocol {PROTOCOL_VERSION} "


def start_node(start_job, role, config, *arguments):
    code = f"from dagger_ros.nodes.{role} import main; main()"
    return start_job(
        sys.executable,
        "-c",
        code,
        "--ros-args",
        "-p",
        f"config:={config}",
        *arguments,
        use_fork_server=True,
    )


def repeat_heartbeat(probe, name, **fields):
    values = [KeyValue(key=key, value=value) for key, value in fields.items()]
    status = DiagnosticStatus(name=name, hardware_id="dagger_ros", values=values)
    publisher = probe.create_publisher(topics.DIAGNOSTICS)
    probe.node.create_timer(0.1, lambda: publisher.publish(DiagnosticArray(status=[status])))


def test_unversioned_peer_stops_the_node_with_both_versions(tmp_path, start_job, probe):
    robot = start_node(start_job, "robot", write_toy_config(tmp_path))
    repeat_heartbeat(probe, "/dagger/aggregator")
    probe.spin_until(lambda: robot.process.poll() is not None)
    assert_clear_error(robot, "the aggregator node uses message protocol 1 ", OWN_VERSION)


def test_fleet_refuses_a_robot_of_another_version_and_keeps_running(tmp_path, start_job, probe):
    config = write_toy_config(tmp_path, fleet=["a"], rate=10)
    aggregator = start_node(start_job, "aggregator", config, "-p", f"run:={tmp_path / 'run'}")
    repeat_heartbeat(probe, "/dagger/a/robot", protocol="99", version="9.9")
    probe.spin_until(lambda: "refused the robot a" in aggregator.stderr)
    probe.spin_for(0.3)
    assert aggregator.stderr.count("message protocol 99 (dagger_ros 9.9)") == 1
    assert OWN_VERSION in aggregator.stderr
    assert aggregator.process.poll() is None


def test_announcement_version_is_checked_before_its_content():
    announcement = Announcement(spec=SPEC)
    message = codecs.encode_announcement(announcement)
    assert codecs.decode_announcement(message, "robot") == announcement
    message.data = '{"spec": "of another layout"}'
    with pytest.raises(DaggerError, match="the robot node uses message protocol 1 "):
        codecs.decode_announcement(message, "robot")
