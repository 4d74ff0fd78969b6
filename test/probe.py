"""A real rclpy node through which tests subscribe, publish and call services."""

import json
import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger


class Probe:
    def __init__(self, domain):
        self.context = rclpy.Context()
        rclpy.init(
            context=self.context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO
        )
        self.node = rclpy.create_node("probe", namespace="/dagger", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.clients = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.try_shutdown()

    def collect_messages(self, topic):
        """Return a list that fills with a topic's messages; JSON ones are parsed."""
        messages = []

        def on_message(message):
            is_json = isinstance(getattr(message, "data", None), str)
            messages.append(json.loads(message.data) if is_json else message)

        self.node.create_subscription(topic.type, topic.name, on_message, topic.qos)
        return messages

    def create_publisher(self, topic):
        return self.node.create_publisher(topic.type, topic.name, topic.qos)

    def spin_until(self, condition, timeout=90):
        deadline = time.monotonic() + timeout
        while True:
            self.executor.spin_once(timeout_sec=0.02)
            if result := condition():
                return result
            assert time.monotonic() < deadline, f"timed out on {condition}"

    def call_trigger(self, name):
        return self.call_service(Trigger, name, Trigger.Request())

    def arm_robot(self):
        """Call the `arm` service until it succeeds."""
        deadline = time.monotonic() + 90
        while not (response := self.call_trigger("arm")).success:
            assert time.monotonic() < deadline, response.message
            self.spin_for(0.1)

    def keep_armed_until(self, condition, timeout=90):
        """Arm the robot, and again whenever a stall disarms it, until `condition` holds."""
        deadline = time.monotonic() + timeout
        while True:
            response = self.call_trigger("arm")
            retry_time = time.monotonic() + (1 if response.success else 0.1)
            while time.monotonic() < retry_time:
                self.executor.spin_once(timeout_sec=0.02)
                if result := condition():
                    return result
            assert time.monotonic() < deadline, f"timed out on {condition}: {response.message}"

    def spin_for(self, seconds):
        deadline = time.monotonic() + seconds
        self.spin_until(lambda: time.monotonic() > deadline)

    def call_service(self, service_type, name, request):
        if name not in self.clients:
            self.clients[name] = self.node.create_client(service_type, name)
        client = self.clients[name]
        self.spin_until(client.service_is_ready)
        future = client.call_async(request)
        self.spin_until(future.done)
        return future.result()
