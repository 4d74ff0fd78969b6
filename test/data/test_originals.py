"""Full-size images, depth and scans: from the sensors, through the spool, to a damaged run."""

import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from stored_runs import CONFIG, flip_bit, locate_batches, run_recovery

from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import Scan
from dagger_ros.core.step import Progress, RobotTotals, Row
from dagger_ros.data import columns, commit_log, layout, spool, spool_format
from dagger_ros.data.dataset import DatasetWriter
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.data.originals.encoding_queue import EncodingQueue
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.spool_format import Origin, SpooledStep, StepContext
from dagger_ros.data.step_receiver import StepReceiver
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.rollout.collection import collect_episode
from dagger_ros.sim.simulation import GymnasiumRobot
from support import SPEC as VECTOR_SPEC
from support import create_step, wait_until

SHAPE = (48, 64, 3)
CAMERA = Camera.from_source(("front",), SHAPE, 8)
SPEC = VECTOR_SPEC.replace(cameras=(CAMERA,))
SCAN = Scan(np.float32([1, np.inf, np.nan, -np.inf, 0]), 0.1, 12.0, -1.0, 1.0, 0.5)


def create_image(index, shape=SHAPE):
    """Return a gradient with a bright bar, whose position identifies `index`."""
    rows, image_columns, channels = np.indices(shape)
    image = (rows + image_columns + 30 * channels).astype(np.uint8)
    image[:, 3 * index % (shape[1] - 4) :][:, :4] += 70
    return image


def assert_is_image(image, index, shape=SHAPE):
    assert image.shape == shape
    assert np.abs(image - create_image(index, shape).astype(int)).mean() < 2.5, index


def create_row(encoder, index, spec=SPEC, **changes):
    step, image = create_step(index, **changes), create_image(index)
    originals = encoder.encode_readings({"front": image, "scan": SCAN}, step.episode)
    return Row(np.zeros(3), step, spec.cameras[0].preprocess(image), originals)


def create_reader(rows):
    batch = columns.to_batch(columns.create_schema(SPEC), rows)
    return OriginalsReader(pa.Table.from_batches([batch]), SPEC)


def create_reader_of_values(values):
    pixels = np.zeros(CAMERA.size, np.uint8)
    return create_reader([Row(np.zeros(3), create_step(0), pixels, value) for value in values])


@pytest.mark.parametrize("shape", [(48, 64, 3), (37, 51, 3), (37, 64, 1), (1, 9, 3)])
def test_image_keeps_its_shape_and_content(shape):
    encoder = OriginalsEncoder(SPEC)
    values = [encoder.encode_readings({"front": create_image(n, shape)}, 0) for n in range(3)]
    reader = create_reader_of_values(values)
    for index in range(3):
        assert reader.get_shapes(index) == {"front": shape}
        assert_is_image(reader.read_image(index, "front"), index, shape)


@settings(max_examples=30)
@given(
    st.sampled_from(["<u2", ">u2", "<f4", "<f8"]).flatmap(
        lambda dtype: arrays(dtype, st.sampled_from([(0,), (5,), (1, 1, 1), (3, 7, 1)]))
    )
)
def test_depth_vectors_and_scans_keep_every_bit(values):
    originals = OriginalsEncoder(SPEC).encode_readings({"depth": values, "scan": SCAN}, 0)
    reader = create_reader_of_values([originals])
    restored, scan = reader.read_original(0, "depth"), reader.read_original(0, "scan")
    assert restored.shape == values.shape
    assert restored.astype(values.dtype).tobytes() == values.tobytes()
    assert (scan.ranges.tobytes(), *scan[1:]) == (SCAN.ranges.tobytes(), *SCAN[1:])


def test_image_that_pixels_hold_at_full_size_is_not_stored_twice():
    spec = SPEC.resize_images(64)
    assert OriginalsEncoder(spec).encode_readings({"front": create_image(0)}, 0) == b""


def test_interleaved_robots_decode_in_any_order():
    generator = random.Random(0)
    encoders = {name: OriginalsEncoder(SPEC) for name in "ab"}
    names = generator.choices("ab", k=70)
    reader = create_reader([create_row(encoders[r], n, robot=r) for n, r in enumerate(names)])
    for index in [*range(70), *generator.sample(range(70), 30)]:
        assert_is_image(reader.read_image(index, "front"), index)


def test_each_episode_decodes_alone_and_a_gap_falls_back_on_pixels_until_a_keyframe():
    encoder = OriginalsEncoder(SPEC)
    rows = [create_row(encoder, index, episode=index // 7) for index in range(14)]
    reader = create_reader(rows[:3] + rows[4:])
    for row_index in (3, 4, 5):
        assert reader.read_original(row_index, "front") is None
        assert reader.read_image(row_index, "front").tobytes() == rows[row_index + 1][2].tobytes()
    assert_is_image(create_reader(rows[7:]).read_image(6, "front"), 13)


def test_copied_subset_decodes_without_the_skipped_steps():
    encoder = OriginalsEncoder(SPEC)
    rows = [create_row(encoder, index) for index in range(25)]
    indices = [0, 1, 2, 9, 10, 24]
    source = create_reader(rows)
    values = [source.copy_originals(index) for index in indices]
    assert values[:3] == [row.originals for row in rows[:3]]
    copy = create_reader_of_values(values)
    for row_index, index in enumerate(indices):
        assert_is_image(copy.read_image(row_index, "front"), index)


def test_malformed_originals_are_an_error_that_names_the_step():
    value = create_row(OriginalsEncoder(SPEC), 0).originals
    for malformed in (value[:9], value[:-1], value[:40] + bytes(len(value) - 40)):
        with pytest.raises(DaggerError, match="originals of step 0 are invalid"):
            create_reader_of_values([malformed]).read_image(0, "front")


def test_stalled_encoder_blocks_no_step_and_counts_the_images_that_it_drops():
    queue, is_released = EncodingQueue(SPEC), threading.Event()
    queue._executor.submit(is_released.wait, 60)
    for index in range(20):
        row = Row(
            np.zeros(3), create_step(index, stamp=index * 3 * 10**8), np.zeros(CAMERA.size, "u1")
        )
        queue.add_row(row, {"front": create_image(index), "scan": SCAN})
    assert queue.pop_rows(wait=False) == []
    is_released.set()
    rows = queue.pop_rows(wait=True)
    assert [row.step.index for row in rows] == list(range(20))
    assert queue.skipped_count == 13  # Those over 2 s behind the newest.
    reader = create_reader(rows)
    assert reader.get_shapes(12) == {"front": CAMERA.shape, "scan": (5,)}
    assert_is_image(reader.read_image(13, "front"), 13)


def test_spool_bounds_the_originals_in_memory_by_size(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_CACHED_BYTES", 3000)
    monkeypatch.setattr(spool, "WRITE_DELAY_SECONDS", 0)
    origin = Origin(run_id="run", run_directory="/run", robot="")
    queue = spool.Spool(RobotTotals(), tmp_path, origin, capacity=1000)
    values = [bytes([index]) * 1000 for index in range(10)]
    for index, value in enumerate(values):
        if index == 9:
            wait_until(lambda: not queue.unwritten_count)
        queue.append(Row(np.zeros(3), create_step(index), originals=value))
    assert len(queue._rows) == 3
    wait_until(lambda: len(queue.read_rows(0, 10)) == 10)
    assert [row.originals for row in queue.read_rows(0, 10)] == values
    queue.close()


@pytest.mark.parametrize("observations", [[], ["eye"], ["point"]])
def test_scripted_expert_and_dataset_get_every_sensor_at_full_size(observations):
    values = {"env": "toy_envs:CameraReach", "expert": "x", "episode_steps": 4, "image_size": 8}
    config = loader.apply_overrides(values, {"observations": observations})
    simulation, received = GymnasiumRobot(config), []

    def compute_action(observation):
        expected = simulation._source_observation
        assert np.array_equal(observation["eye"], expected["eye"])
        assert observation["point"] == pytest.approx(expected["point"])
        received.append(observation)
        return [1, 0]

    collector = Collector(config, simulation, Progress(), privileged=False)
    rows = list(collect_episode(collector, None, ScriptedExpert(compute_action)))
    batch = columns.to_batch(columns.create_schema(simulation.spec), rows)
    reader = OriginalsReader(pa.Table.from_batches([batch]), simulation.spec)
    assert len(rows) == len(received) == 4
    for index, observation in enumerate(received):
        assert np.abs(reader.read_image(index, "eye") - observation["eye"].astype(int)).mean() < 6
        if observations == ["eye"]:
            assert reader.read_original(index, "point") == pytest.approx(observation["point"])


def record_two_views(run_directory):
    """Store 30 live steps, and 30 that were spooled under another `image_size`."""
    spooled_spec = SPEC.resize_images(16)
    with open_dataset_writer(run_directory, CONFIG, SPEC) as dataset:
        encoder = OriginalsEncoder(SPEC)
        for index in range(30):
            dataset.append(create_row(encoder, index))
            dataset.sync()
        run, encoder = Run(run_directory), OriginalsEncoder(spooled_spec)
        origin = Origin(run_id=run.run_id, run_directory="", robot="", spec=spooled_spec)
        rows = [create_row(encoder, index, spooled_spec) for index in range(30, 60)]
        steps = [SpooledStep(row, StepContext(row.stamp - 1, True, None)) for row in rows]
        origin, steps, _ = spool_format.decode_record(spool_format.encode_record(origin, steps))
        receipt = StepReceiver(CONFIG, SPEC, run, dataset).add_spooled("", origin, steps)
        assert (receipt.refusal, receipt.added_steps) == ("", 30)
    return spooled_spec


def test_recovery_keeps_the_spec_of_each_file_and_every_decodable_image(tmp_path):
    spooled_spec = record_two_views(tmp_path)
    path, offset, header_length = locate_batches(tmp_path)[5]
    flip_bit(path, offset + header_length + 1)
    second_path = layout.get_segment_path(tmp_path, 1)
    flip_bit(second_path, second_path.read_bytes().index(b'"front"') + 1)
    report = run_recovery(tmp_path)
    assert report["lost_ranges"] == [[5, 6]]
    assert any("downscaled images" in note for note in report["notes"])
    (first_spec, first_steps), (second_spec, second_steps) = Run(tmp_path).read_recorded_steps()
    assert (first_spec, second_spec) == (SPEC, spooled_spec)
    reader = OriginalsReader(first_steps, first_spec)
    assert reader.read_original(5, "front") is None
    assert_is_image(reader.read_image(4, "front"), 4)
    assert_is_image(reader.read_image(25, "front"), 26)
    assert_is_image(OriginalsReader(second_steps, second_spec).read_image(29, "front"), 59)
    assert run_recovery(tmp_path)["status"] == "intact"


def record_until_killed(run_directory, seed):
    """Append steps through an `EncodingQueue`, and SIGKILL this process at a random time."""
    stored_count = len(Run(run_directory).read_steps())
    dataset = DatasetWriter(run_directory / layout.DATASET, SPEC, Progress(steps=stored_count))
    queue = EncodingQueue(SPEC)
    delay = random.Random(seed).uniform(0, 0.03)
    for index in range(stored_count, sys.maxsize):
        image = create_image(index)
        step = create_step(index, episode=seed)
        queue.add_row(Row(np.zeros(3), step, CAMERA.preprocess(image)), {"front": image})
        for row in queue.pop_rows(wait=index % 4 == (stored_count + 3) % 4):
            dataset.append(row)
        dataset.sync()
        if index == stored_count + 3:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


def test_every_synced_step_has_its_image_after_sigkill(tmp_path):
    with open_dataset_writer(tmp_path, CONFIG, SPEC):
        pass
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True, timeout=120)
    steps = Run(tmp_path).read_steps()
    last_commit = commit_log.read_commits(tmp_path, 0)[0][-1]
    assert len(steps) >= last_commit.index + last_commit.rows >= 4 * 8
    reader = OriginalsReader(steps, SPEC)
    for index in range(len(steps)):
        assert_is_image(reader.read_image(index, "front"), index)


if __name__ == "__main__":
    columns.create_schema(SPEC).empty_table()  # Imports pandas once, not in each child.
    for kill_index in range(8):
        if process_id := os.fork():
            assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == -signal.SIGKILL
        else:
            record_until_killed(Path(sys.argv[1]), kill_index)
