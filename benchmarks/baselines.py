"""Baselines with no graph: a bare rclpy `timer LOG SECONDS`, and a `busy RUN` trainer."""

import os
import sys
import time
from array import array
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from dagger_ros.ros.executor import spin_until_complete

RATE = 100


def run_timer(log_path: str, seconds: str) -> None:
    """Run a timer at `RATE` Hz, and write the start time (ns) of each tick to `log_path`."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, done = rclpy.create_node("timer"), Future()
    stamps = array("q")

    def record_tick() -> None:
        stamps.append(time.time_ns())
        if len(stamps) == RATE * int(seconds):
            done.set_result(None)

    node.create_timer(1 / RATE, record_tick)
    spin_until_complete(node, done)
    Path(log_path).write_bytes(stamps)


def train_forever(run_directory: str) -> None:
    """Train until terminated, at the priority of the graph's trainer."""
    from benchmarks.null_env import NullEnv, compute_expert_action
    from dagger_ros import train

    os.nice(15)
    train(
        NullEnv, compute_expert_action, labels=50, learner={"updates": 1_000_000}, run=run_directory
    )


if __name__ == "__main__":
    if sys.argv[1] == "busy":
        train_forever(*sys.argv[2:])
    else:
        run_timer(*sys.argv[2:])
