import io
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as PilImage
from sensor_msgs.msg import CompressedImage, Image

from dagger_ros.config.observation import COMPRESSED_IMAGE, IMAGE, ObservationConfig
from dagger_ros.core.camera import Camera
from dagger_ros.ros.cameras import CameraSensor

RGB = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
ALPHA = np.full((16, 24, 1), 255, np.uint8)
DEPTH_MILLIMETRES = np.tile([0, 500, 1000, 9000], (16, 6))


def create_sensor(type_name=IMAGE, size=24, **settings):
    config = ObservationConfig(topic="/camera", type=type_name, width=24, height=16, **settings)
    return CameraSensor("camera", config, size)


def encode_raw(values, encoding, padding=0):
    rows = np.pad(
        np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8),
        ((0, 0), (0, padding)),
        constant_values=77,
    )
    is_big_endian = values.dtype.byteorder == ">"
    height, width = values.shape[:2]
    return Image(
        height=height,
        width=width,
        encoding=encoding,
        step=rows.shape[1],
        is_bigendian=int(is_big_endian),
        data=array("B", rows.tobytes()),
    )


def encode_compressed(values, file_format, message_format, header=b""):
    file = io.BytesIO()
    PilImage.fromarray(values).save(file, file_format, quality=100)
    return CompressedImage(format=message_format, data=array("B", header + file.getvalue()))


def receive_pixels(sensor, message):
    sensor.receive(message, 0)
    assert not sensor.get_fault(0)
    return sensor.pixels


@given(st.integers(0, 9), st.sampled_from([8, 12, 24]))
def test_every_encoding_matches_simulation_preprocessing(padding, size):
    expected = Camera.from_source((), RGB.shape, size).flatten(RGB).tolist()
    images_by_encoding = {
        "rgb8": RGB,
        "bgr8": RGB[..., ::-1],
        "8UC3": RGB[..., ::-1],
        "8UC4": np.dstack([RGB[..., ::-1], ALPHA]),
        "rgba8": np.dstack([RGB, ALPHA]),
        "bgra8": np.dstack([RGB[..., ::-1], ALPHA]),
    }
    for encoding, values in images_by_encoding.items():
        assert (
            receive_pixels(create_sensor(size=size), encode_raw(values, encoding, padding)).tolist()
            == expected
        )
    png = encode_compressed(RGB, "PNG", "rgb8; png compressed bgr8")
    assert receive_pixels(create_sensor(COMPRESSED_IMAGE, size), png).tolist() == expected
    grey = receive_pixels(create_sensor(size=size), encode_raw(RGB[..., 0], "mono8", padding))
    assert grey.tolist() == np.repeat(expected[::3], 3).tolist()


def encode_orange_image(encoding, padding):
    """Return a uniform image of RGB (200, 100, 50), which is YUV (122, 92, 176) in BT.601."""
    y, u, v = 122, 92, 176
    if encoding.startswith("nv"):
        chroma = np.tile(np.uint8([v, u] if encoding == "nv21" else [u, v]), (8, 12))
        if encoding == "nv24":
            chroma, padding = np.tile(chroma, (4, 1)), 0
        message = encode_raw(np.vstack([np.full((16, 24), y, np.uint8), chroma]), encoding, padding)
        message.height = 16
        return message
    if encoding in ("uyvy", "yuv422", "yuyv", "yuv422_yuy2"):
        pair = [[u, y], [v, y]] if encoding in ("uyvy", "yuv422") else [[y, u], [y, v]]
        return encode_raw(np.tile(np.uint8(pair), (16, 12, 1)), encoding, padding)
    letters = encoding.removeprefix("bayer_").rstrip("168")
    values = np.uint8([{"r": 200, "g": 100, "b": 50, "a": 255}[letter] for letter in letters])
    if encoding.startswith("bayer"):
        image = np.tile(values.reshape(2, 2), (8, 12))
    else:
        image = np.tile(values, (16, 24, 1))
    if encoding.endswith("16"):
        image = (image.astype("u2") * 256 + 128).astype(">u2" if padding else "<u2")
    return encode_raw(image, encoding, padding)


@pytest.mark.parametrize("padding", [0, 6])
def test_yuv_bayer_and_16_bit_colour_encodings_decode_to_rgb(padding):
    encodings = ["uyvy", "yuv422", "yuyv", "yuv422_yuy2", "nv12", "nv21", "nv24"]
    encodings += ["rgb16", "bgr16", "rgba16", "bgra16"]
    for pattern in ("rggb", "bggr", "gbrg", "grbg"):
        encodings += [f"bayer_{pattern}8", f"bayer_{pattern}16"]
    for encoding in encodings:
        pixels = receive_pixels(create_sensor(), encode_orange_image(encoding, padding))
        assert np.abs(pixels.reshape(16, 24, 3) - [200, 100, 50]).max() <= 3, encoding


def test_compressed_bayer_image_of_odd_size_is_demosaiced():
    mosaic = np.tile(np.uint8([[200, 100], [100, 50]]), (8, 12))[:15, :23]
    config = ObservationConfig(topic="/camera", type=COMPRESSED_IMAGE, width=23, height=15)
    message = encode_compressed(mosaic, "PNG", "bayer_rggb8; png compressed ")
    pixels = receive_pixels(CameraSensor("camera", config, 24), message)
    assert (pixels.reshape(15, 23, 3) == [200, 100, 50]).all()


def test_reading_keeps_full_size_and_every_bit():
    values = np.arange(16 * 24, dtype=">u2").reshape(16, 24, 1) * 151
    for settings in ({}, {"depth": 2}):
        sensor = create_sensor(size=8, **settings)
        sensor.receive(encode_raw(values, "mono16", 2), 0)
        assert np.array_equal(sensor.get_reading(), values)


def test_invalid_images_fall_back_to_the_last_valid_one_until_it_is_stale():
    sensor, invalid = create_sensor(), encode_raw(RGB[:8], "rgb8")
    sensor.receive(encode_raw(RGB[::-1], "rgb8"), 0)
    sensor.receive(encode_raw(RGB, "rgb8"), 0.1)
    sensor.receive(invalid, 0.2)
    assert np.array_equal(sensor.get_reading(), RGB)
    assert sensor.received_at == 0.1
    sensor.receive(encode_raw(RGB, "rgb8"), 0.3)
    for now in (0.5, 0.7, 0.9):  # No tick reads these.
        sensor.receive(invalid, now)
    assert "images of 24x8" in sensor.get_fault(0.9)


def test_jpeg_keeps_its_colours():
    red = np.full((16, 24, 3), (200, 30, 30), np.uint8)
    pixels = receive_pixels(
        create_sensor(COMPRESSED_IMAGE),
        encode_compressed(red, "JPEG", "bgr8; jpeg compressed bgr8"),
    )
    assert pixels[:3].tolist() == pytest.approx([200, 30, 30], abs=3)


def test_depth_is_the_same_in_every_encoding_and_missing_readings_are_zero():
    metres = np.tile([np.nan, 0.5, 1, np.inf], (16, 6))
    inverse_depth = np.tile([0, 197, 97, 7], (16, 6)).astype(np.uint16)
    header = np.array([0, 100, -3], "<f4").tobytes()
    for type_name, message in (
        (IMAGE, encode_raw(DEPTH_MILLIMETRES.astype("<u2"), "16UC1", 3)),
        (IMAGE, encode_raw(DEPTH_MILLIMETRES.astype(">u2"), "mono16")),
        (IMAGE, encode_raw(metres.astype("f4"), "32FC1", 4)),
        (IMAGE, encode_raw(metres.astype(">f8"), "64FC1")),
        (
            COMPRESSED_IMAGE,
            encode_compressed(DEPTH_MILLIMETRES.astype("u2"), "PNG", "16UC1; compressedDepth"),
        ),
        (
            COMPRESSED_IMAGE,
            encode_compressed(
                DEPTH_MILLIMETRES.astype("u2"), "PNG", "16UC1; compressedDepth png", header
            ),
        ),
        (
            COMPRESSED_IMAGE,
            encode_compressed(inverse_depth, "PNG", "32FC1; compressedDepth png", header),
        ),
    ):
        assert receive_pixels(create_sensor(type_name, depth=2), message)[:4].tolist() == [
            0,
            64,
            128,
            255,
        ]


@pytest.mark.parametrize(
    ("sensor", "message", "problem"),
    [
        (create_sensor(), encode_raw(RGB[..., :2], "8UC2"), "encoding '8UC2'; this takes rgb8"),
        (create_sensor(), encode_raw(RGB[:8], "rgb8"), "images of 24x8, and the config says 24x16"),
        (create_sensor(), encode_raw(RGB[..., 0], "rgb8"), "do not fit"),
        (create_sensor(), encode_raw(DEPTH_MILLIMETRES.astype("u2"), "16UC1"), "give `depth`"),
        (
            create_sensor(COMPRESSED_IMAGE),
            CompressedImage(format="h264", data=array("B", b"junk")),
            "no whole JPEG",
        ),
        (create_sensor(COMPRESSED_IMAGE), encode_compressed(RGB[:8], "JPEG", "jpeg"), "24x8"),
        (
            create_sensor(COMPRESSED_IMAGE, depth=2),
            encode_compressed(RGB, "JPEG", "jpeg"),
            "16-bit PNG",
        ),
    ],
)
def test_incompatible_image_is_a_fault_with_its_cause(sensor, message, problem):
    sensor.receive(message, 0)
    assert problem in sensor.get_fault(0)


def test_camera_that_repeats_its_stamp_is_stale():
    sensor, message = create_sensor(), encode_raw(RGB, "rgb8")
    message.header.stamp.sec = 5
    for now in (0, 0.4, 0.8):
        sensor.receive(message, now)
    assert "stale" in sensor.get_fault(0.8)
