import random

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, JointState

from dagger_ros.core.camera import Camera
from dagger_ros.core.step import Row
from dagger_ros.ros import codecs
from support import create_step


def test_batch_message_carries_any_bytes_as_originals():
    values = [b"\xff" * 6 + b"\xf0\x7f", b"", random.Random(0).randbytes(50_001)]  # First, a NaN.
    rows = [Row(np.zeros(3), create_step(0), originals=value) for value in values]
    message = deserialize_message(serialize_message(codecs.encode_batch(rows, "")), JointState)
    assert [row.originals for row in codecs.decode_batch(message)[0]] == values


@pytest.mark.parametrize(
    ("dtype", "channel_count", "depth"), [("u1", 3, 0), ("u1", 1, 0), ("u2", 1, 2), ("f4", 1, 2)]
)
def test_full_size_image_message_keeps_every_value(dtype, channel_count, depth):
    image = np.arange(35 * channel_count, dtype=dtype).reshape(5, 7, -1)[..., ::-1]
    camera = Camera.from_source(("front",), image.shape, 4, depth=depth)
    data = serialize_message(codecs.encode_full_size_image(camera, 10**9 + 1, image))
    stamp, decoded = codecs.decode_full_size_image(camera, deserialize_message(data, Image))
    assert (stamp, decoded.dtype, decoded.tolist()) == (10**9 + 1, image.dtype, image.tolist())
