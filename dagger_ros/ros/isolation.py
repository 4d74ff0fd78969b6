"""Restricts a simulation to loopback, and gives each simulation its own ROS domain."""

import os
import socket
import sys
from collections.abc import Iterable
from contextlib import ExitStack

from dagger_ros.core.errors import DaggerError

ALLOW_NETWORK_VARIABLE = "DAGGER_ROS_ALLOW_NETWORK"
# Higher domains share their ports with Linux's ephemeral range.
_DOMAIN_COUNT = 102
# Each of these can name a remote peer, whatever the discovery range.
_REMOTE_PEER_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
)
_INITIAL_ENVIRONMENT = dict(os.environ)


def is_loopback_only() -> bool:
    """Return whether `restrict_to_loopback` applies to this process."""
    return os.environ.get(ALLOW_NETWORK_VARIABLE) != "1"


def restrict_to_loopback() -> None:
    """Restrict this process's DDS traffic to loopback, unless `ALLOW_NETWORK_VARIABLE` is 1.

    ROS's own set-up scripts export a discovery range of SUBNET, so that value does not opt out.
    """
    if not is_loopback_only():
        return
    for name in (*_REMOTE_PEER_VARIABLES, "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ["SKIP_DEFAULT_XML_FILE"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"


def restore_network_settings() -> None:
    """Restore the user's ROS network settings, which a real robot needs.

    DDS has read the loopback settings before a node knows its config, so this re-executes the
    process.
    """
    os.execve(sys.executable, sys.orig_argv, _INITIAL_ENVIRONMENT | {ALLOW_NETWORK_VARIABLE: "1"})


def lock_domain_name(domain: int, name: str) -> socket.socket:
    """Lock `name` in `domain` until the returned socket is closed or this process exits.

    An abstract socket is scoped to the network namespace, as loopback is, and leaves no file.
    """
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0dagger_ros/{domain}{name}")
    except OSError:
        lock.close()
        raise DaggerError(
            f"{name} is running already in ROS domain {domain}; "
            "stop it, or use another ROS_DOMAIN_ID"
        ) from None
    return lock


def get_user_domain_id() -> int:
    """Return the user's ROS domain."""
    text = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not text.isdecimal() or int(text) > 232:
        raise DaggerError(f"ROS_DOMAIN_ID is '{text}'; it should be a number from 0 to 232")
    return int(text)


def claim_domain(node_names: Iterable[str]) -> tuple[int, socket.socket]:
    """Lock the first domain from ROS_DOMAIN_ID on with no launcher and none of `node_names`."""
    names = list(node_names)
    user_domain = get_user_domain_id()
    other_domains = [(user_domain + offset) % _DOMAIN_COUNT for offset in range(1, _DOMAIN_COUNT)]
    for domain in (user_domain, *other_domains):
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(lock_domain_name(domain, "/launcher"))
                for name in names:
                    lock_domain_name(domain, name).close()
            except DaggerError:
                continue
            stack.pop_all()
            return domain, lock
    raise DaggerError(f"all {_DOMAIN_COUNT} ROS domains on this machine are in use by simulations")
