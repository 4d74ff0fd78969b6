"""A stand-in base with TF learns from its planner by config alone, and then runs deployed."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.common import CLI, ROOT, Sandbox, print_records, run_cli, save_results

sys.path.insert(0, str(ROOT / "test"))
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Bool

from dagger_ros.ros import installation, topics
from probe import Probe

STANDIN = ROOT / "test" / "standins" / "goal_base.py"
CONFIG = STANDIN.with_suffix(".yaml")
GOAL_COUNT = 100
TRAINING_SEED, DEPLOYMENT_SEED = 100, 101
_TIMEOUT_SECONDS = 900


def main() -> None:
    """Train, export to ONNX, and count the goals that the deployed model reaches."""
    with Sandbox() as sandbox:
        run, model = sandbox.directory / "run", sandbox.directory / "base.onnx"
        if installation.is_using_wheels():
            target = sandbox.directory / "interfaces"
            sandbox.start_process(*CLI, "interfaces", "tf2_msgs", "--target", target).wait()
            sandbox.environment["PYTHONPATH"] = os.pathsep.join([str(target), str(ROOT)])
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"  # The probe runs in this process.
        start_time = time.monotonic()
        training = _run_graph(
            sandbox,
            ["--seed", TRAINING_SEED, "--planner"],
            ["launch", CONFIG, "--run", run],
            is_done=lambda outcomes: False,
        )
        training_seconds = time.monotonic() - start_time
        run_cli("export", run, "--to", "onnx", model)
        deployment = _run_graph(
            sandbox,
            ["--seed", DEPLOYMENT_SEED],
            ["deploy", CONFIG, "--model", model, 'expert=""'],
            is_done=lambda outcomes: len(outcomes) > GOAL_COUNT,
        )
        result = {
            "Labels": run_cli("info", run)["labels"],
            "Training goals": len(training),
            "Training (s)": round(training_seconds),
            "Unseen goals": GOAL_COUNT,
            "Reached": sum(deployment[:GOAL_COUNT]),
        }
    save_results("goal_base", result)
    print_records("A base that drives to a goal, deployed without its planner", [result])


def _run_graph(
    sandbox: Sandbox,
    standin_arguments: list[Any],
    arguments: list[Any],
    is_done: Callable[[list[bool]], bool],
) -> list[bool]:
    """Keep a graph armed until it exits or `is_done`, and return whether each goal was reached."""
    outcomes: list[bool] = []

    def record_success(_: Bool) -> None:
        if outcomes:
            outcomes[-1] = True

    with Probe(int(sandbox.environment["ROS_DOMAIN_ID"])) as probe:
        standin = sandbox.start_process(sys.executable, STANDIN, *standin_arguments)
        graph = sandbox.start_process(*CLI, *arguments)
        statuses = probe.collect_messages(topics.ROBOT_STATUS)
        goals = probe.node.create_subscription(
            PoseStamped, "/goal_pose", lambda _: outcomes.append(False), 10
        )
        successes = probe.node.create_subscription(Bool, "/task/outcome", record_success, 10)
        probe.spin_until(lambda: goals.get_publisher_count() and successes.get_publisher_count())
        probe.spin_until(lambda: statuses)
        outcomes.clear()  # The stand-in's first goal precedes every episode.
        probe.arm_robot()

        def arm_if_disarmed() -> None:
            if statuses[-1]["state"] == "disarmed":
                print(f"Arming again after: {statuses[-1]['reason']}", file=sys.stderr)
                probe.clients["arm"].call_async(probe.clients["arm"].srv_type.Request())

        probe.node.create_timer(1.0, arm_if_disarmed)
        probe.spin_until(lambda: graph.poll() is not None or is_done(outcomes), _TIMEOUT_SECONDS)
        if graph.returncode:
            raise RuntimeError(f"{graph.args!r} exited with {graph.returncode}")
        graph.terminate()
        graph.wait()
        standin.kill()
    return outcomes
