"""Finds the graphs on this host from the names that their nodes lock, without DDS traffic."""

import re
import socket
from pathlib import Path

from dagger_ros.ros import isolation

_LOOPBACK_SUFFIX = ":loopback"
_LOCK_PATTERN = re.compile(r" @dagger_ros/(\d+)(/\S+)")


def mark_loopback_node(domain: int, node_name: str) -> socket.socket:
    """Show that `node_name` is restricted to loopback, until the returned socket is closed."""
    return isolation.lock_domain_name(domain, node_name + _LOOPBACK_SUFFIX)


def has_loopback_node(domain: int, node_name: str) -> bool:
    """Return whether `node_name` runs on this host in `domain`, restricted to loopback."""
    return (domain, node_name + _LOOPBACK_SUFFIX) in _list_locks()


def list_local_domains() -> list[int]:
    """Return the ROS domains in which this host runs a launcher or a node."""
    return sorted({domain for domain, _ in _list_locks()})


def _list_locks() -> set[tuple[int, str]]:
    # Probing a name by binding it would make a node that starts at that moment fail.
    try:
        socket_table = Path("/proc/net/unix").read_text(errors="replace")
    except OSError:
        return set()
    return {(int(domain), name) for domain, name in _LOCK_PATTERN.findall(socket_table)}
