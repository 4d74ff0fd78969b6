import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.control.estop_state import Endpoint, EStopState

PRESSED = "the e-stop is pressed"


class Timeline:
    """Applies discovery events and messages to an `EStopState`, a tenth of a second apart."""

    def __init__(self):
        self.state, self.endpoints = EStopState("/estop"), {}
        self.now = self.sequence_number = 0

    def get_fault(self):
        self.now += 0.1
        self.state.record_endpoints(self.endpoints, self.now)
        return self.state.get_fault(self.now)

    def add(self, publisher, node_name, latched=False):
        self.endpoints[publisher] = Endpoint(node_name, latched)
        return self.get_fault()

    def remove(self, publisher):
        del self.endpoints[publisher]
        return self.get_fault()

    def publish(self, publisher, pressed):
        self.sequence_number += 1
        self.state.record_message(publisher, pressed, self.sequence_number, self.now)
        return self.get_fault()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_fault_is_reported_while_any_publisher_is_pressed(messages):
    timeline, latest = Timeline(), {}
    for publisher in "abc":
        timeline.add(publisher, "node")
    for publisher, pressed in messages:
        latest[publisher] = pressed
        assert timeline.publish(publisher, pressed) == (PRESSED if any(latest.values()) else "")


@pytest.mark.parametrize("other_name", ["pendant", "bumper"])
@pytest.mark.parametrize("restart_name", ["pendant", "cli"])
def test_removed_press_is_cleared_by_a_restart_and_not_by_another_estop(other_name, restart_name):
    timeline = Timeline()
    timeline.add("old", "pendant", latched=True)
    timeline.publish("old", True)
    timeline.add("other", other_name)
    timeline.publish("other", False)
    timeline.remove("old")
    assert "pendant left /estop without releasing it" in timeline.publish("other", False)
    assert PRESSED in timeline.add("new", restart_name)
    assert timeline.publish("new", True) == PRESSED
    assert timeline.publish("new", False) == ""


def test_restart_of_the_other_estop_does_not_clear_a_removed_press():
    timeline = Timeline()
    timeline.add("pendant", "pendant")
    timeline.add("bumper", "bumper")
    timeline.publish("pendant", True)
    timeline.remove("bumper")
    timeline.remove("pendant")
    timeline.add("bumper again", "bumper")
    assert PRESSED in timeline.publish("bumper again", False)


def test_one_restart_clears_only_one_removed_press():
    timeline = Timeline()
    for name in "ab":
        timeline.add(name, name)
        timeline.publish(name, True)
    for name in "ab":
        timeline.remove(name)
    timeline.add("b again", "b")
    assert "a left" in timeline.publish("b again", False)
    timeline.add("a again", "a")
    assert timeline.publish("a again", False) == ""


@pytest.mark.parametrize(
    ("old_messages", "new_messages", "is_cleared"),
    [([True, True], [False], True), ([True], [True, False], True), ([True], [False], False)],
)
def test_restart_within_the_lease_of_a_killed_publisher(old_messages, new_messages, is_cleared):
    timeline = Timeline()
    for publisher, messages in (("old", old_messages), ("new", new_messages)):
        timeline.add(publisher, "pendant")
        for pressed in messages:
            assert timeline.publish(publisher, pressed) == PRESSED
    assert (timeline.remove("old") == "") == is_cleared


def test_each_latched_publisher_must_report_its_state():
    timeline = Timeline()
    assert "no publisher" in timeline.get_fault()
    timeline.add("bumper", "bumper")
    timeline.add("pendant", "pendant", latched=True)
    assert "whether it is pressed" in timeline.publish("bumper", False)
    assert timeline.publish("pendant", False) == ""


def test_late_duplicate_of_a_release_does_not_override_a_press():
    timeline = Timeline()
    timeline.add("pendant", "pendant")
    timeline.publish("pendant", False)
    timeline.publish("pendant", True)
    timeline.state.record_message("pendant", False, 1, timeline.now)
    assert timeline.get_fault() == PRESSED


def test_message_ids_that_differ_from_discovery_ids_do_not_block_arming():
    timeline = Timeline()
    timeline.add("discovery id", "pendant", latched=True)
    assert timeline.publish("message id", True) == PRESSED
    timeline.publish("message id", False)
    assert not any(timeline.get_fault() for _ in range(30))
