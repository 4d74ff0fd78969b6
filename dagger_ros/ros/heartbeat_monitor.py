"""Tracks the liveness of other nodes from their heartbeats."""

from collections.abc import Iterable

_REACHABLE_POLLS = 15


class HeartbeatMonitor:
    """Tracks the heartbeats of a node's peers.

    The timeout counts this node's polls instead of seconds, so that a node that was busy or
    suspended does not time out peers whose heartbeats are still in its queue.
    """

    def __init__(self, peers: Iterable[str], *, timeout_polls: int) -> None:
        self._peers = set(peers)
        self._timeout_polls = timeout_polls
        self._polls_since_heartbeat: dict[str, int] = {}
        self._exited_peers: set[str] = set()

    def add_peer(self, peer: str) -> bool:
        """Track one more peer, and return whether it is new."""
        is_new = peer not in self._peers
        self._peers.add(peer)
        return is_new

    def record_heartbeat(self, peer: str, *, is_leaving: bool) -> None:
        """Record a heartbeat. `is_leaving` marks the last one before the peer exits."""
        if peer not in self._peers:
            return
        self._polls_since_heartbeat[peer] = 0
        if is_leaving:
            self._exited_peers.add(peer)
        else:
            self._exited_peers.discard(peer)

    def poll(self) -> list[str]:
        """Count one poll, and return the started peers that have exceeded `timeout_polls`."""
        for peer in self._polls_since_heartbeat:
            self._polls_since_heartbeat[peer] += 1
        return sorted(
            peer
            for peer, polls in self._polls_since_heartbeat.items()
            if polls > self._timeout_polls
        )

    def is_reachable(self, peer: str) -> bool:
        """Return whether `peer` sent a heartbeat recently, or has not started yet."""
        return self._polls_since_heartbeat.get(peer, 0) <= _REACHABLE_POLLS

    @property
    def peers(self) -> list[str]:
        """Every tracked peer."""
        return sorted(self._peers)

    @property
    def pending_peers(self) -> list[str]:
        """The peers that have not started yet."""
        return sorted(self._peers - set(self._polls_since_heartbeat))

    @property
    def active_peers(self) -> set[str]:
        """The peers that have started and have not announced their exit."""
        return set(self._polls_since_heartbeat) - self._exited_peers
