"""A simulated operator who resets the scene, arms the robot and marks each episode's outcome."""

import sys
import time

import rclpy
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

rclpy.init()
node = rclpy.create_node("scene_operator")
outcomes = []
node.create_subscription(Bool, "/task/outcome", lambda message: outcomes.append(message.data), 1)
names = ("/task/reset", "/dagger/arm", "/dagger/success", "/dagger/failure")
reset, arm, success, failure = (node.create_client(Trigger, name) for name in names)


def call_trigger(client):
    client.wait_for_service()
    future = client.call_async(Trigger.Request())
    rclpy.spin_until_future_complete(node, future, timeout_sec=2)
    return future.done() and future.result().success


def wait_for_outcome(timeout):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline and not outcomes:
        rclpy.spin_once(node, timeout_sec=0.1)


for _ in range(int(sys.argv[1])):
    time.sleep(0.1)
    call_trigger(reset)
    time.sleep(0.15)
    while not call_trigger(arm):
        time.sleep(0.1)
    outcomes.clear()
    wait_for_outcome(2.5)
    call_trigger(success if any(outcomes) else failure)
    print("succeeded" if any(outcomes) else "failed", flush=True)
