"""Base policies in the graph: a callable in lockstep, and a server and a node on a real robot."""

import json

import numpy as np
import pytest
from base_policies import serve_policy
from geometry_msgs.msg import Twist
from std_msgs.msg import Float64

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Tick
from dagger_ros.loop import run_dagger
from dagger_ros.ros import topics
from dagger_ros.ros.topic_base import TopicBase
from dagger_ros.ros.topics import Topic
from support import CLI, read_step_rows, write_toy_config

SENSOR = {"topic": "/level", "type": "std_msgs/msg/Float64", "fields": ["data"], "max_age": 10}
ACTION = {
    "topic": "/cmd_vel",
    "type": "geometry_msgs/msg/Twist",
    "fields": ["linear.x"],
    "low": [-1],
    "high": [1],
}
ROBOT_SETTINGS = {
    "rate": 20,
    "model": "base",
    "robot": {"observations": {"level": SENSOR}, "actions": {"base": ACTION}},
}


def test_graph_corrects_a_camera_base_as_the_in_process_loop_does(tmp_path, start_job):
    config = write_toy_config(
        tmp_path,
        env="toy_envs:CameraReach",
        expert="toy_envs:camera_reach_expert",
        base_policy="base_policies:slow_camera_reach",
        observations=["eye"],
        image_size=16,
        labels=50,
        trials=2,
    )
    job = start_job(*CLI, "launch", config, "--run", tmp_path / "graph")
    run_dagger(loader.load_config(config), tmp_path / "loop", on_round=lambda _: None)
    job.wait_for_success()
    graph_rows, loop_rows = (read_step_rows(tmp_path / name) for name in ("graph", "loop"))
    assert all(row["base_action"] for row in graph_rows)
    for key in ("model", "driver", "base_action", "policy_action", "action"):
        assert [row[key] for row in graph_rows] == [row[key] for row in loop_rows]


@pytest.mark.real_time
def test_failing_server_disarms_the_robot_with_the_reason(tmp_path, start_job, probe):
    commands, speeds = [], [0.5]
    probe.node.create_subscription(Twist, "/cmd_vel", lambda m: commands.append(m.linear.x), 100)
    sensor = probe.create_publisher(Topic("/level", Float64, 1))
    probe.node.create_timer(0.05, lambda: sensor.publish(Float64(data=2.0)))
    statuses = probe.collect_messages(topics.ROBOT_STATUS)

    def answer_request(request):
        return {"actions": np.full((20, 1), speeds[0] * request["observation.state"][0] / 2)}

    with serve_policy(answer_request) as url:
        config = tmp_path / "robot.yaml"
        config.write_text(json.dumps(ROBOT_SETTINGS | {"base_policy": url, "reply_timeout": 1}))
        job = start_job(*CLI, "launch", config)
        probe.keep_armed_until(lambda: 0.5 in commands)
        speeds[0] = np.nan
        probe.keep_armed_until(lambda: "not finite" in statuses[-1]["reason"])
        probe.spin_until(lambda: statuses[-1]["state"] == "disarmed" and commands[-1] == 0)
        speeds[0] = -0.25
        probe.spin_for(0.3)
        assert commands[-1] == 0
        probe.keep_armed_until(lambda: -0.25 in commands)
        job.terminate()


def test_node_is_a_base_while_its_commands_are_recent(probe):
    section = {"topics": {"base": "/act/cmd_vel"}, "timeout": 1.0}
    config = loader.apply_overrides(ROBOT_SETTINGS, {"base_policy": section})
    base = TopicBase(probe.node, config, create_config_spec(config), config.base_policy)
    publisher = probe.create_publisher(Topic("/act/cmd_vel", Twist, 1))
    command = Twist()
    command.linear.x = 0.75

    def query_base():
        try:
            return base.predict_chunk([Tick(0, 0, np.zeros(1))], is_first=False).tolist()
        except DaggerError as error:
            return str(error)

    assert "no complete, finite command on /act/cmd_vel" in query_base()
    probe.spin_until(lambda: publisher.publish(command) or query_base() == [[0.75]])
    probe.spin_until(lambda: "in the last 1 s" in query_base())
