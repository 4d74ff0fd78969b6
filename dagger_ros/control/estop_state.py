"""Combines the states of the e-stops that publish on one topic."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# A message can arrive before discovery lists its publisher.
_DISCOVERY_SECONDS = 1.0


class Endpoint(NamedTuple):
    """A publisher as discovery lists it."""

    node_name: str
    latched: bool


@dataclass
class _Publisher:
    first_seen_at: float
    endpoint: Endpoint | None = None
    removed_at: float = math.inf
    pressed: bool | None = None  # None until its first message.
    sequence_number: int = 0
    received_at: float = -math.inf
    repeats: bool = False  # Whether its last two messages had the same value.
    was_pressed: bool = False
    is_replacement: bool = False
    peer_names: set[str] = field(default_factory=set)

    @property
    def node_name(self) -> str:
        return self.endpoint.node_name if self.endpoint else ""


class EStopState:
    """Motion is allowed only while no publisher is pressed.

    A publisher that disappears while pressed stays pressed until a restarted one replaces it. Each
    restarted publisher replaces at most one.
    """

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._publishers: dict[Hashable, _Publisher] = {}
        self._ids_match = False

    def __contains__(self, publisher_id: Hashable) -> bool:
        return publisher_id in self._publishers

    def record_message(
        self, publisher_id: Hashable, pressed: bool, sequence_number: int, now: float
    ) -> None:
        """Record a publisher's state, unless a later message has already arrived.

        Args:
            sequence_number: Increases with each of its messages; 0 if the middleware has none.
        """
        publisher = self._publishers.setdefault(publisher_id, _Publisher(now))
        if 0 < sequence_number <= publisher.sequence_number:
            return
        publisher.repeats = publisher.pressed == pressed and sequence_number > 0
        publisher.pressed = pressed
        publisher.was_pressed |= pressed
        publisher.sequence_number = sequence_number
        publisher.received_at = now
        if publisher.endpoint is None:
            publisher.removed_at = now + _DISCOVERY_SECONDS
        else:
            self._ids_match = True

    def record_endpoints(self, endpoints: Mapping[Hashable, Endpoint], now: float) -> None:
        """Record the publishers that discovery lists now, by their IDs."""
        names = {endpoint.node_name for endpoint in endpoints.values()}
        for publisher_id, endpoint in endpoints.items():
            publisher = self._publishers.setdefault(publisher_id, _Publisher(now))
            publisher.endpoint, publisher.removed_at = endpoint, math.inf
            publisher.peer_names |= names
            publisher.peer_names.discard(endpoint.node_name)
        for publisher_id in self._publishers.keys() - endpoints.keys():
            publisher = self._publishers[publisher_id]
            if publisher.endpoint:
                publisher.removed_at = min(publisher.removed_at, now)
        self._replace_removed_publishers(now)
        for publisher_id in self._publishers.keys() - endpoints.keys():
            publisher = self._publishers[publisher_id]
            is_obsolete = publisher.endpoint or self._ids_match or not endpoints
            if is_obsolete and publisher.removed_at <= now and not publisher.pressed:
                del self._publishers[publisher_id]

    def get_fault(self, now: float) -> str:
        """Return why the e-stop forbids motion, or "" if it does not."""
        publishers = self._publishers.values()
        pressed = [publisher for publisher in publishers if publisher.pressed]
        if any(publisher.removed_at > now for publisher in pressed):
            return "the e-stop is pressed"
        if pressed:
            return (
                f"the e-stop is pressed: {pressed[0].node_name or 'its publisher'} left "
                f"{self._topic} without releasing it; restart that publisher"
            )
        listed = [p for p in publishers if p.endpoint and p.removed_at > now]
        if not listed:
            return f"the e-stop has no publisher on {self._topic}"
        unknown_count = sum(p.pressed is None for p in listed if p.endpoint and p.endpoint.latched)
        if not self._ids_match:
            # Some middleware gives a publisher different IDs in discovery and in its messages.
            unknown_count -= sum(p.endpoint is None for p in publishers)
        if unknown_count > 0:
            return f"the e-stop has not said on {self._topic} whether it is pressed"
        return ""

    def _replace_removed_publishers(self, now: float) -> None:
        removed = {
            publisher_id: publisher
            for publisher_id, publisher in self._publishers.items()
            if publisher.pressed and publisher.removed_at <= now
        }
        for candidate in list(self._publishers.values()):
            if candidate.pressed is None or candidate.is_replacement:
                continue
            matches = [key for key, old in removed.items() if _is_restart(candidate, old)]
            same_name = [key for key in matches if removed[key].node_name == candidate.node_name]
            if matches:
                replaced_id = (same_name or matches)[0]
                del removed[replaced_id], self._publishers[replaced_id]
                candidate.is_replacement = True


def _is_restart(candidate: _Publisher, old: _Publisher) -> bool:
    """Return whether `candidate` is the e-stop `old` after a restart, and not another e-stop."""
    if candidate is old:
        return False
    if candidate.first_seen_at >= old.removed_at:
        return candidate.node_name not in old.peer_names
    # Discovery lists a killed publisher until its lease ends, so its restart can overlap with it.
    if candidate.node_name != old.node_name or candidate.first_seen_at <= old.received_at:
        return False
    return old.repeats or candidate.was_pressed
