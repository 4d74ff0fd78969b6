"""The version of the messages between nodes."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata

from dagger_ros.core.errors import DaggerError

# Increment with any change to a topic or a message that a node of the previous version misreads.
PROTOCOL_VERSION = 2


@cache
def get_version_fields() -> dict[str, str]:
    """Return the fields that identify this node's version in heartbeats and announcements."""
    try:
        package_version = metadata.version("dagger_ros")
    except metadata.PackageNotFoundError:
        package_version = "from source"
    return {"protocol": str(PROTOCOL_VERSION), "version": package_version}


def require_same_protocol(peer: str, fields: Mapping[str, object]) -> None:
    """Raise unless the version `fields` that node `peer` sent name this node's protocol."""
    if fields.get("protocol") != str(PROTOCOL_VERSION):
        raise DaggerError(
            f"version mismatch: the {peer} node uses {_format_version(fields)}, but this node uses "
            f"{_format_version(get_version_fields())}; install the same version on every host"
        )


def _format_version(fields: Mapping[str, object]) -> str:
    if "protocol" not in fields:
        return "message protocol 1 (dagger_ros 0.1.0, which sends no version)"
    return f"message protocol {fields['protocol']} (dagger_ros {fields.get('version')})"
