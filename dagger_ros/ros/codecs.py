"""Converts values to and from standard messages. Decoders raise ValueError on malformed input."""

import json
from array import array
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import String, UInt8MultiArray

from dagger_ros.core.camera import NO_PIXELS, Camera, Pixels
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Vector, get_message_names
from dagger_ros.core.status import Announcement
from dagger_ros.core.step import OperatorInput, Proposal, Row, Step, Tick
from dagger_ros.core.tasks import normalise_task
from dagger_ros.ros import protocol

PROPOSAL_EXTRAS = ("uncertainty", "model")
# The encoding of a full-size image, by its dtype, its channel count, and whether it is depth.
_FULL_SIZE_ENCODINGS = {
    ("u1", 3, False): "rgb8",
    ("u1", 1, False): "mono8",
    ("u2", 1, False): "mono16",
    ("u2", 1, True): "16UC1",
    ("f4", 1, True): "32FC1",
    ("f8", 1, True): "64FC1",
}
_FULL_SIZE_DTYPES = {encoding: dtype for (dtype, _, _), encoding in _FULL_SIZE_ENCODINGS.items()}


class VectorEncoder:
    """Writes stamped vectors into one reused message, since building a message is slow."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._message = JointState(name=get_message_names(names))

    def __call__(self, tick: Tick) -> JointState:
        """Return the message, which is valid until the next call."""
        message = self._message
        header = message.header
        header.stamp.sec, header.stamp.nanosec = divmod(tick.stamp, 1_000_000_000)
        task_suffix = f"/{normalise_task(tick.task)}" if tick.task else ""
        header.frame_id = f"{tick.episode}/{tick.cursor}{task_suffix}"
        message.position = array("d", tick.vector.tobytes())
        if tick.all_values is not None:
            message.effort = array("d", tick.all_values.tobytes())
        return message


def decode_vector(message: JointState) -> Tick:
    """Decode a message from a `VectorEncoder`."""
    header = message.header
    episode, _, suffix = header.frame_id.partition("/")
    cursor, _, task = suffix.partition("/")
    stamp = header.stamp.sec * 1_000_000_000 + header.stamp.nanosec
    vector = np.frombuffer(message.position)
    all_values = np.frombuffer(message.effort) if message.effort else None
    return Tick(
        stamp,
        int(episode or 0),
        vector,
        NO_PIXELS,
        int(cursor or 0),
        task=task,
        all_values=all_values,
    )


class ImageEncoder:
    """Writes one camera's preprocessed images into one reused message."""

    def __init__(self, camera: Camera) -> None:
        height, width, channels = camera.shape
        encoding = "rgb8" if channels == 3 else "mono8"
        self._message = Image(height=height, width=width, step=width * channels, encoding=encoding)
        self._message.header.frame_id = camera.name

    def __call__(self, stamp: int, pixels: Pixels) -> Image:
        """Return the message, which is valid until the next call."""
        message = self._message
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 1_000_000_000)
        message.data = array("B", pixels.tobytes())
        return message


def decode_image(camera: Camera, message: Image) -> tuple[int, Pixels]:
    """Return the stamp in nanoseconds and the flat pixels of an `ImageEncoder` message."""
    stamp = message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec
    return stamp, np.frombuffer(message.data, np.uint8).reshape(camera.size)


def encode_full_size_image(camera: Camera, stamp: int, image: NDArray[Any]) -> Image:
    """Return a camera's reading as a message with `stamp` (ns)."""
    height, width, channel_count = image.shape
    encoding = _FULL_SIZE_ENCODINGS[image.dtype.str[1:], channel_count, bool(camera.depth)]
    message = Image(height=height, width=width, step=image[0].nbytes, encoding=encoding)
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 1_000_000_000)
    message.header.frame_id = camera.name
    message.data = array("B", image.tobytes())
    return message


def decode_full_size_image(camera: Camera, message: Image) -> tuple[int, NDArray[Any]]:
    """Invert `encode_full_size_image`."""
    if message.encoding not in _FULL_SIZE_DTYPES:
        raise ValueError(f"the encoding {message.encoding!r:.40} is unknown")
    stamp = message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec
    values = np.frombuffer(message.data, _FULL_SIZE_DTYPES[message.encoding])
    return stamp, values.reshape(*camera.source_resolution, -1)


def encode_proposal(proposal: Proposal | None) -> Vector:
    """Return the action and `PROPOSAL_EXTRAS`, or an empty vector for None.

    A corrector's proposal continues with the base's action and the `is_stale` flag.
    """
    if proposal is None:
        return np.empty(0)
    vector = np.concatenate((proposal.action, (proposal.uncertainty, proposal.model)))
    if proposal.base_action is None:
        return vector
    return np.concatenate((vector, proposal.base_action, (proposal.is_stale,)))


def decode_proposal(vector: Vector, size: int) -> Proposal | None:
    """Invert `encode_proposal`, for actions of `size` values."""
    if not vector.size:
        return None
    extras_end = size + len(PROPOSAL_EXTRAS)
    uncertainty, model = vector[size:extras_end].tolist()
    if not 0 <= model < 2**31:
        raise ValueError(f"the model version {model} is out of range")
    if vector.size == extras_end:
        return Proposal(vector[:size], uncertainty, int(model))
    base_action = vector[extras_end:-1].reshape(size)
    return Proposal(vector[:size], uncertainty, int(model), base_action, bool(vector[-1]))


def encode_operator_input(operator_input: OperatorInput | None) -> Vector:
    """Return the deflections, the engagement flag and a leader's values, or nothing for None."""
    if operator_input is None:
        return np.empty(0)
    engaged, stick, positions, press_count = operator_input
    if positions is None:
        return np.append(stick, engaged)
    return np.concatenate((stick, [engaged], positions, [press_count]))


def decode_operator_input(vector: Vector, size: int) -> OperatorInput | None:
    """Return the operator's input, or None unless `vector` has `size` deflections in [-1, 1]."""
    controls, leader_values = vector[: size + 1], vector[size + 1 :]
    if controls.size != size + 1 or not np.abs(controls).max() <= 1:
        return None
    engaged, stick = bool(vector[size]), vector[:size]
    if not leader_values.size:
        return OperatorInput(engaged, stick)
    if leader_values.size != size + 1 or not np.isfinite(leader_values).all():
        return None
    return OperatorInput(engaged, stick, leader_values[:size], int(leader_values[size]))


def encode_jpeg(jpeg: bytes) -> CompressedImage:
    """Return a JPEG file as a message."""
    return CompressedImage(format="rgb8; jpeg compressed bgr8", data=array("B", jpeg))


def encode_bytes(data: bytes) -> UInt8MultiArray:
    """Return bytes as a message."""
    return UInt8MultiArray(data=array("B", data))


def encode_step(step: Step) -> String:
    """Return a step as JSON."""
    return String(data=step.to_json())


def decode_step(message: String) -> Step:
    """Invert `encode_step`."""
    return Step.from_json(message.data)


def encode_batch(rows: Sequence[Row], writer_id: str) -> JointState:
    """Return steps as the names, their observations as the positions, `writer_id` as the frame.

    If there are originals, the velocities are their sizes, and the efforts' bytes are their bytes.
    """
    observations = np.concatenate([row.observation for row in rows], dtype=np.float64)
    names = [row.step.to_json() for row in rows]
    message = JointState(name=names, position=array("d", observations.tobytes()))
    message.header.frame_id = writer_id
    if originals := b"".join([row.originals for row in rows]):
        message.velocity = array("d", [len(row.originals) for row in rows])
        message.effort = array("d", originals + bytes(-len(originals) % 8))
    return message


def decode_batch(message: JointState) -> tuple[list[Row], str]:
    """Invert `encode_batch`. The rows have no `pixels`."""
    steps = map(Step.from_json, message.name)
    vectors = np.frombuffer(message.position).reshape(len(message.name), -1)
    rows = list(map(Row, vectors, steps, strict=True))
    if sizes := message.velocity.tolist():
        data = message.effort.tobytes()
        if not (min(sizes) >= 0 and sum(sizes) <= len(data)):
            raise ValueError("the sizes of the batch's originals do not fit its data")
        offsets = accumulate(map(int, sizes), initial=0)
        originals = [data[start:end] for start, end in pairwise(offsets)]
        rows = [row._replace(originals=value) for row, value in zip(rows, originals, strict=True)]
    return rows, message.header.frame_id


def encode_announcement(announcement: Announcement) -> String:
    """Return an announcement as JSON, with this node's version."""
    fields = json.loads(announcement.model_dump_json())
    return String(data=json.dumps(fields | protocol.get_version_fields()))


def decode_announcement(message: String, sender: str) -> Announcement:
    """Invert `encode_announcement`, or raise `DaggerError` if `sender` has another protocol."""
    fields = json.loads(message.data)
    if not isinstance(fields, dict) or "spec" not in fields:
        raise ValueError("the announcement has no spec")
    protocol.require_same_protocol(sender, fields)
    return Announcement.model_validate_json(message.data)


def encode_record(record: Record) -> String:
    """Return a status as JSON."""
    return String(data=record.model_dump_json())
