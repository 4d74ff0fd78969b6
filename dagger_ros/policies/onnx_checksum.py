"""A SHA-256 checksum stored inside an ONNX file, computed over all the file's other bytes.

The checksum is an ordinary `metadata_props` entry, so the file stays valid ONNX. It is located by
its serialized bytes, so a corrupt graph is rejected before any parser reads it.
"""

import hashlib

CHECKSUM_KEY = "dagger_ros.sha256"
_DIGEST_LENGTH = 64
PLACEHOLDER = "0" * _DIGEST_LENGTH
# The entry's key, then the protobuf tag and the length of its value.
_MARKER = CHECKSUM_KEY.encode() + bytes([0x12, _DIGEST_LENGTH])


def has_checksum(data: bytes) -> bool:
    """Return whether a serialized ONNX model contains a checksum entry."""
    return _MARKER in data


def write_checksum(data: bytes) -> bytes:
    """Return `data` with the `PLACEHOLDER` value of its checksum entry replaced by the digest."""
    prefix, _, suffix = _split_at_digest(data)
    return b"".join([prefix, _compute_digest(prefix, suffix), suffix])


def is_checksum_valid(data: bytes) -> bool:
    """Return whether the checksum entry in `data` matches all the other bytes."""
    prefix, digest, suffix = _split_at_digest(data)
    return digest == _compute_digest(prefix, suffix)


def _split_at_digest(data: bytes) -> tuple[memoryview, memoryview, memoryview]:
    start = data.rindex(_MARKER) + len(_MARKER)
    end = start + _DIGEST_LENGTH
    view = memoryview(data)
    return view[:start], view[start:end], view[end:]


def _compute_digest(prefix: memoryview, suffix: memoryview) -> bytes:
    digest = hashlib.sha256(prefix)
    digest.update(suffix)
    return digest.hexdigest().encode()
