"""Real-robot bindings, against stand-in drivers in processes of their own."""

import json
import re
from functools import partial

import pytest
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.action import ActionServer, GoalResponse
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, Joy
from std_msgs.msg import Bool, Float64, String
from std_srvs.srv import Trigger
from test_msgs.action import Fibonacci

import dagger_ros
from dagger_ros.data.run import Run
from dagger_ros.policies import onnx_export
from dagger_ros.ros import topics
from dagger_ros.ros.topics import Topic
from deployed_base import (
    BASE_CONFIG,
    FAULTS,
    LONG_TIMEOUTS,
    SILENCING_FAULTS,
    STANDIN_DIRECTORY,
    DeployedBase,
    get_standin_command,
    write_turning_model,
)
from support import (
    CLI,
    assert_dataset_consistent,
    count_stored_steps,
    finish_run,
    invoke_cli_json,
    is_alive,
    read_step_rows,
)

pytestmark = pytest.mark.real_time


def test_every_fault_holds_the_robot_until_it_is_armed_again(tmp_path, start_job, probe):
    start_job(*get_standin_command("base"))
    model = write_turning_model(tmp_path / "turning.safetensors")
    base = DeployedBase(start_job, probe, model, *LONG_TIMEOUTS)
    probe.spin_for(0.5)
    assert not base.commands

    def press_start():  # Arming is refused until every sensor has published.
        base.set_button(7, 1 - base.joy.buttons[7])
        probe.spin_for(0.1)
        return base.commands

    probe.spin_until(press_start)
    base.set_button(7, 0)
    probe.spin_until(lambda: base.commands[-1][2] == 3)
    yaw_rates = [yaw_rate for *_, yaw_rate in base.commands]  # A late tick is a hold.
    assert yaw_rates[yaw_rates.index(3) - 1] == 2  # `max_change`, then `high`.
    assert set(yaw_rates) <= {0, 2, 3}

    for fault, (_, reason) in FAULTS.items():
        base.arm()
        base.diagnostics.clear()
        base.measure_hold_latency(fault)
        if fault in SILENCING_FAULTS:
            base.set_fault(fault, False)
        probe.spin_until(lambda: base.has_diagnostic(reason) and reason in base.job.stderr)  # noqa: B023
        if fault in ("stale lidar", "silent joystick", "e-stop"):
            assert reason in probe.call_trigger("arm").message
        base.set_fault(fault, False)
        base.commands.clear()
        probe.spin_for(0.4)
        assert base.statuses[-1]["state"] == "disarmed"
        assert not any(speed for _, *speeds in base.commands for speed in speeds)

    base.arm()
    assert probe.call_trigger("success").success
    probe.spin_until(
        lambda: base.statuses[-1]["state"] == "resetting" and not any(base.commands[-1][1:])
    )
    base.joy.axes[1] = 0.5
    base.set_button(4)
    probe.spin_until(lambda: base.commands[-1][1:] == (0.5, 0))  # The operator resets the scene,
    base.set_button(4, 0)
    probe.spin_for(0.4)
    assert not any(base.commands[-1][1:])  # and the release does not start the policy.

    base.arm()
    base.set_button(4)
    base.set_fault("frozen policy", True)
    probe.spin_for(1.4)  # Longer than `reply_timeout`.
    base.commands.clear()
    # A frozen policy does not block a takeover.
    probe.spin_until(lambda: base.commands and base.commands[-1][1:] == (0.5, 0))
    base.measure_hold_latency("SIGTERM")
    base.set_fault("frozen policy", False)
    base.job.wait()
    assert "Traceback" not in base.job.stderr


@pytest.fixture(scope="module")
def turning_onnx_model(tmp_path_factory):
    """A model whose deployment does not spend seconds on importing torch."""
    path = tmp_path_factory.mktemp("model") / "turning.onnx"
    policy = dagger_ros.load_policy(write_turning_model(path.with_suffix(".safetensors")))
    path.write_bytes(onnx_export.encode_onnx(policy))
    return path


@pytest.mark.parametrize("fault", ["SIGINT", "SIGKILL", "killed policy", "killed robot node"])
def test_last_command_is_a_hold_after_termination(turning_onnx_model, start_job, probe, fault):
    start_job(*get_standin_command("base"))
    base = DeployedBase(start_job, probe, turning_onnx_model, *LONG_TIMEOUTS)
    base.arm()
    descendants = base.nodes["robot"].children()
    assert any("watchdog" in child.cmdline()[-1] for child in descendants)
    base.measure_hold_latency(fault)
    probe.spin_until(lambda: base.job.process.poll() is not None)
    probe.spin_until(lambda: not any(map(is_alive, descendants)))
    assert not any(base.commands[-1][1:])


@pytest.mark.parametrize("robot", ["base", "arm"])
def test_configured_robot_learns_and_runs_deployed_without_torch(tmp_path, start_job, robot):
    config = STANDIN_DIRECTORY / f"{robot}.yaml"
    run, model = tmp_path / "run", tmp_path / "model.onnx"
    start_job(*get_standin_command(robot))
    operator = start_job(*get_standin_command("scene_operator", 1000))
    training = start_job(*CLI, "launch", config, "reply_timeout=2", "--run", run)
    training.wait_for_success()
    operator.terminate()
    assert_dataset_consistent(run)
    assert all(0 <= age < 1 for row in read_step_rows(run) for age in row["ages"])

    invoke_cli_json("export", run, "--to", "onnx", model)
    job = start_job(*CLI, "deploy", config, "reply_timeout=2", "--model", model)
    operator = start_job(*get_standin_command("scene_operator", 6))
    operator.wait_for_success()
    assert operator.stderr.count("succeeded") >= 4, operator.stderr
    assert not re.search("jumped|not following", training.stderr + job.stderr)
    nodes = job.get_node_processes()
    assert set(nodes) == {"robot", "policy"}
    assert not any("torch" in part.path for node in nodes.values() for part in node.memory_maps())


def test_shadow_mode_records_disagreement_and_commands_nothing(tmp_path, start_job, probe):
    commands = probe.collect_messages(Topic("/cmd_vel", Twist, 10))
    start_job(*get_standin_command("base"))
    # Vary the pose: constant labels would be predicted exactly, with no disagreement.
    reset_client = probe.node.create_client(Trigger, "/task/reset")
    probe.node.create_timer(0.2, lambda: reset_client.call_async(Trigger.Request()))
    run = tmp_path / "run"
    command = [*CLI, "launch", BASE_CONFIG, "method=shadow", "--run", run]
    job = start_job(*command, "labels=100000")

    def has_risk_estimate():
        probe.spin_for(0.2)
        return count_stored_steps(run) and Run(run).summarize()["risk"] is not None

    probe.spin_until(has_risk_estimate)
    assert not probe.node.count_publishers("/cmd_vel")
    job.terminate()
    assert any(row["policy_action"] and row["label"] for row in read_step_rows(run))
    assert invoke_cli_json("info", run)["risk"] > 0
    finish_run(start_job, command, run)
    probe.spin_for(0.1)
    assert not commands


def test_robot_obeys_sim_time_and_a_latched_estop_and_retries_gripper_goals(
    tmp_path, start_job, probe
):
    config, goals = tmp_path / "robot.yaml", []
    gripper = {"topic": "/grip", "type": "test_msgs/action/Fibonacci"}
    hand = {"topic": "/hand", "type": "geometry_msgs/msg/TwistStamped", "low": -1, "high": 1}
    sensor = {"topic": "x", "type": "std_msgs/msg/Float64", "fields": ["data"], "max_age": 5}
    robot = {
        "observations": {"x": sensor},
        "actions": {
            "hand": hand | {"fields": ["twist.linear.z"], "constants": {"header.frame_id": "tool"}},
            "gripper": gripper | {"fields": ["order"], "switch": [3, 8]},
        },
        "estop": "/estop",
    }
    expert = {"joystick": {"take_over": 0, "axes": [0, 1], "timeout": 5}}
    settings = {"rate": 20, "reply_timeout": 5, "robot": robot, "expert": expert}
    config.write_text(json.dumps(settings))

    failures = []

    def accept_goal(request):
        if failures[:1] != ["rejected"]:
            return GoalResponse.ACCEPT
        failures.pop(0)
        return GoalResponse.REJECT

    def execute_goal(goal):
        if failures:
            failures.pop(0)
            goal.abort()
        else:
            goals.append(goal.request.order)
            goal.succeed()
        return Fibonacci.Result()

    server = ActionServer(probe.node, Fibonacci, "/grip", execute_goal, goal_callback=accept_goal)
    clock, joy = Clock(), Joy(axes=[0.5, 1.0], buttons=[1])

    def advance_clock():
        time_ns = clock.clock.sec * 10**9 + clock.clock.nanosec + 25_000_000
        clock.clock.sec, clock.clock.nanosec = divmod(time_ns, 10**9)

    clock_timer = probe.node.create_timer(0.025, advance_clock)
    for topic, message in (("/clock", clock), ("/joy", joy), ("/x", Float64())):
        publisher = probe.create_publisher(Topic(topic, type(message), 1))
        probe.node.create_timer(0.025, partial(publisher.publish, message))
    estop = probe.create_publisher(Topic("/estop", Bool, 1, latched=True))
    estop.publish(Bool(data=True))
    twists = probe.collect_messages(Topic("/hand", TwistStamped, 10))
    statuses = probe.collect_messages(topics.ROBOT_STATUS)
    job = start_job(*CLI, "launch", config, "--use-sim-time", "--run", tmp_path / "run")
    probe.spin_until(lambda: statuses)
    probe.spin_until(lambda: "e-stop is pressed" in probe.call_trigger("arm").message)
    estop.publish(Bool(data=False))
    probe.keep_armed_until(lambda: len(twists) > 8)
    joy.axes[1] = -1.0
    probe.keep_armed_until(
        lambda: len(twists) > 16 and len(goals) > 1 and twists[-1].twist.linear.z
    )
    assert goals == [8, 3]
    assert (twists[-1].twist.linear.z, twists[-1].header.frame_id) == (0.5, "tool")
    assert 0 < twists[-1].header.stamp.sec + twists[-1].header.stamp.nanosec / 1e9 < 300

    failures += ["rejected", "aborted"]
    joy.axes[1] = 1.0
    probe.keep_armed_until(lambda: len(goals) > 2)
    assert goals == [8, 3, 8]
    assert "/grip rejected the goal 8" in job.stderr
    assert "/grip aborted the goal 8" in job.stderr

    probe.node.destroy_publisher(estop)
    probe.spin_until(lambda: "e-stop has no publisher" in statuses[-1]["reason"])
    probe.spin_until(lambda: twists[-1].twist.linear.z == 0)
    assert "e-stop has no publisher" in probe.call_trigger("arm").message
    estop = probe.create_publisher(Topic("/estop", Bool, 1, latched=True))
    probe.spin_until(lambda: "whether it is pressed" in probe.call_trigger("arm").message)
    assert statuses[-1]["state"] == "disarmed"
    estop.publish(Bool(data=False))
    probe.keep_armed_until(lambda: twists[-1].twist.linear.z == 0.5)

    clock_timer.cancel()
    probe.spin_until(lambda: "clock has stopped" in statuses[-1]["reason"])
    probe.spin_until(lambda: twists[-1].twist.linear.z == 0)
    server.destroy()


def test_doctor_names_each_fault_and_commands_nothing(tmp_path, start_job, probe):
    start_job(*get_standin_command("base"))
    start_job(*get_standin_command("arm"))
    commands = probe.collect_messages(Topic("/cmd_vel", Twist, 10))
    probe.collect_messages(Topic("/latched", Twist, 1, latched=True))
    probe.create_publisher(Topic("/latched", Twist, 1))
    gamepad = probe.create_publisher(Topic("/joy", Joy, 1))
    probe.node.create_timer(0.05, lambda: gamepad.publish(Joy(axes=[0.0] * 8, buttons=[0] * 11)))
    probe.spin_until(
        lambda: probe.node.count_publishers("/scan") and probe.node.count_publishers("/goal")
    )

    def start_doctor(*overrides):
        return start_job(
            *CLI, "doctor", BASE_CONFIG, *overrides, "--seconds", 1, use_fork_server=True
        )

    def wait_for_result(job):
        probe.spin_until(lambda: job.process.poll() is not None)
        return job.returncode, job.stderr

    # As often during discovery, a sensor pauses, and two topics are found late.
    faults = probe.create_publisher(Topic("/fault", String, 1))
    probe.spin_until(lambda: faults.get_subscription_count() == 2)
    job = start_doctor(
        *("robot.estop=/late_stop", "robot.actions.base.topic=/late_wheels"),
        *(f"robot.observations.{name}.max_age=0.8" for name in ("scan", "speed")),
    )
    probe.spin_until(lambda: probe.node.count_subscribers("/scan"))
    faults.publish(String(data="/scan"))
    probe.spin_for(1.5)
    faults.publish(String())
    probe.create_publisher(Topic("/late_stop", Bool, 1))
    late_commands = probe.collect_messages(Topic("/late_wheels", Twist, 1))
    assert wait_for_result(job) == (0, "Listening for 1 s.\nNo problems.\n")

    job = start_doctor(
        "robot.estop=/no_stop",
        "expert=joystick",
        "robot.observations.scan.rate=100",
        "robot.observations.speed.topic=/odo",
        "robot.observations.pose={topic: /goal, type: geometry_msgs/msg/Pose}",
        "robot.observations.arm={topic: /joint_states, joints: [x]}",
        "robot.observations.arm.type=sensor_msgs/msg/JointState",
        "robot.actions.base.topic=/latched",
        "robot.actions.stamped={topic: /cmd_vel, type: geometry_msgs/msg/TwistStamped, "
        "fields: [twist.linear.x], low: -1, high: 1}",
    )
    status, output = wait_for_result(job)
    assert status == 1
    for phrase in (
        *("/scan is slow", "did you mean /odom?", "it is geometry_msgs/msg/PoseStamped"),
        *("missing the joints x", "QoS mismatch with probe", "conflicting publisher, probe"),
        *("takes geometry_msgs/msg/Twist,", "base.linear.x is dead", "/no_stop has no publisher"),
    ):
        assert phrase in output
    assert not commands + late_commands


def test_camera_fleet_learns_chunks_and_a_wrong_image_size_blocks_arming(
    tmp_path, start_job, probe
):
    camera = {"topic": "/$robot/image", "type": "sensor_msgs/msg/Image", "width": 32, "height": 24}
    base = {"topic": "/$robot/cmd_vel", "type": "geometry_msgs/msg/Twist", "fields": ["linear.x"]}
    settings = {
        "rate": 20,
        "fleet": ["a", "b"],
        "episode_steps": 25,
        "round_labels": 5,
        "reply_timeout": 2,
        "learner": {"chunk": 4, "history": 2, "updates": 10, "camera_effort": 1},
        "robot": {
            "observations": {"camera": camera},
            "actions": {"base": base | {"low": -1, "high": 1}},
        },
        "expert": {"controller": {"topics": {"base": "/plan"}}},
    }
    config, run = tmp_path / "robots.yaml", tmp_path / "run"
    config.write_text(json.dumps(settings))
    plan = Twist()
    plan.linear.x = 0.5
    for topic, message in (
        ("/a/image", Image(width=32, height=24, step=96, encoding="bgr8", data=[9, 8, 7] * 768)),
        ("/b/image", Image(width=16, height=24, step=48, encoding="bgr8", data=[0] * 1152)),
        ("/plan", plan),
    ):
        qos = qos_profile_sensor_data if topic == "/b/image" else 1  # Cover both reliabilities.
        publisher = probe.node.create_publisher(type(message), topic, qos)
        probe.node.create_timer(0.03, partial(publisher.publish, message))
    commands = {}
    for robot in "ab":
        commands[robot] = probe.collect_messages(Topic(f"/{robot}/cmd_vel", Twist, 10))
    start_job(*CLI, "launch", config, "--run", run)

    def is_refused_for_image_size():
        probe.spin_for(0.2)
        return "images of 16x24" in probe.call_trigger("b/arm").message

    probe.spin_until(is_refused_for_image_size)

    def read_rows_of_two_models():
        probe.call_trigger("a/arm")
        probe.spin_for(0.3)
        rows = [row for row in read_step_rows(run) if row["driver"] == "policy"]
        model_count = len({row["model"] for row in rows})
        return rows if model_count > 1 else []

    last_row = probe.spin_until(read_rows_of_two_models)[-1]
    assert (last_row["robot"], last_row["pixels"][:3]) == ("a", bytes([7, 8, 9]))
    assert last_row["policy_action"] == pytest.approx([0.5], abs=0.2)
    assert commands["a"]
    assert not commands["b"]
