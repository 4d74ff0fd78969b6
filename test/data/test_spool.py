"""Spooling on the robot's disk and delivery to a run, with real files and no ROS."""

import os
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagger_ros.config import loader
from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import IMPORTED, AggregatorStatus, RobotTotals, Row
from dagger_ros.data import send_buffer, spool, spool_format, spool_upload, step_categories
from dagger_ros.data.delivery import StepDelivery
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.step_receiver import StepReceiver
from dagger_ros.data.step_sequencer import StepSequencer
from support import SPEC as VECTOR_SPEC
from support import create_step, wait_until

CAMERA = Camera.from_source(("eye",), (4, 4, 3), 64)
SPEC = Spec(parts=VECTOR_SPEC.parts, cameras=(CAMERA,), action=VECTOR_SPEC.action)
ORIGIN = spool_format.Origin(run_id="run", run_directory="/run", robot="")


@pytest.fixture(autouse=True)
def small_records(monkeypatch):
    monkeypatch.setattr(spool, "POLL_SECONDS", 0.002)
    monkeypatch.setattr(spool, "_RECORD_STEPS", 4)
    monkeypatch.setattr(spool, "SEGMENT_BYTES", 6000)
    monkeypatch.setattr(spool_upload, "_CHUNK_BYTES", 4000)


def create_row(index, **changes):
    pixels = np.full(CAMERA.size, index % 256, np.uint8)
    return Row(
        np.full(3, float(index)), create_step(index, **changes), pixels, bytes([index % 256])
    )


def get_marker(row):
    return row.step.index, row.observation[0], row.pixels[0], row.originals


class Deployment:
    """A run directory and a robot's state directory, connected by direct calls."""

    def __init__(self, directory, robot=""):
        self.run_directory, self.state_directory = directory / "run", directory / "state"
        self.robot, self.log, self.chunks = robot, [], []
        values = {"env": "e", "expert": "x", "rate": 10, "labels": 10_000}
        self.config = loader.apply_overrides(values, {"fleet": [robot, "other"]} if robot else {})

    @contextmanager
    def open_receiver(self):
        with open_dataset_writer(self.run_directory, self.config, SPEC) as dataset:
            yield StepReceiver(self.config, SPEC, Run(self.run_directory), dataset)

    def get_status(self, receiver):
        receiver.dataset.sync()
        return AggregatorStatus(
            **dict(receiver.dataset.synced_progress),
            run_id=Run(self.run_directory).run_id,
            run_directory=str(self.run_directory),
            writer_id=str(time.monotonic_ns()),
        )

    def start_robot(self, receiver):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_STATE_HOME", str(self.state_directory))
            delivery = StepDelivery(
                self.config, SPEC, self.robot, self.chunks.append, self.log.append
            )
        delivery.on_status(self.get_status(receiver))
        return delivery

    def record_rows(self, rows, delivered_count):
        """Take `rows`, of which the first reach the aggregator but are not acknowledged."""
        with self.open_receiver() as receiver:
            delivery = self.start_robot(receiver)
            queue = delivery.open_queue()
            for row in rows:
                queue.append(row)
            delivery.close()
            for row in rows[:delivered_count]:
                receiver.add_row(self.robot, row._replace(step=create_step(**asdict(row.step))))

    def upload_spool(self, max_chunk_count=1000):
        """Restart both sides. Each chunk arrives twice, and the last receipt may be lost."""
        self.chunks.clear()
        with self.open_receiver() as receiver:
            delivery = self.start_robot(receiver)
            delivery.poll()
            for remaining_count in reversed(range(max_chunk_count)):
                if not self.chunks:
                    break
                chunk = self.chunks.pop()
                receipts = [
                    receiver.add_spooled(self.robot, *spool_format.decode_record(chunk)[:2])
                    for _ in range(2)
                ]
                for receipt in receipts if remaining_count else ():
                    delivery.on_receipt(receipt)
            delivery.close()

    def append_foreign_steps(self, robot, count):
        with self.open_receiver() as receiver:
            sequencer = StepSequencer(receiver.dataset.synced_progress)
            for offset in range(count):
                ending = "cut" if offset == count - 1 else None
                row = create_row(-1, robot=robot, stamp=10**6 + sequencer.step_count, ending=ending)
                sequencer.renumber_step(row.step)
                if ending:
                    sequencer.close_round(row.step)
                receiver.dataset.append(row)

    def read_rows(self):
        table = Run(self.run_directory).read_steps()
        rows = table.to_pylist()
        for row, is_visible in zip(rows, step_categories.compute_visible_mask(table), strict=True):
            row["is_visible"] = is_visible
        return rows

    def list_files(self):
        return sorted(path for path in self.state_directory.rglob("*") if path.is_file())


def create_session_rows():
    """Three episodes of 10 steps. Step 7 undoes steps 2 to 4, and step 19 discards its episode."""
    hides = {7: (2, 5), 19: (10, 20)}
    return [
        create_row(n, episode=n // 10, ending="cut" if n % 10 == 9 else None, hides=hides.get(n))
        for n in range(30)
    ]


@settings(max_examples=25)
@given(
    robot=st.sampled_from(["", "a"]),
    delivered_count=st.integers(0, 30),
    interruptions=st.lists(
        st.tuples(st.sampled_from([None, IMPORTED, "same name"]), st.integers(0, 4)), max_size=2
    ),
)
def test_spooled_steps_arrive_once_and_hide_the_same_steps_whatever_the_run_gains(
    tmp_path_factory, robot, delivered_count, interruptions
):
    deployment = Deployment(tmp_path_factory.mktemp("deployment"), robot)
    deployment.record_rows(create_session_rows(), delivered_count)
    for source, chunk_count in interruptions:
        if source:
            deployment.append_foreign_steps(robot if source == "same name" else source, 3)
        deployment.upload_spool(chunk_count)
    deployment.upload_spool()

    rows = deployment.read_rows()
    own = [row for row in rows if row["observation"][0] >= 0 and row["driver"] == "expert"]
    assert [(row["observation"][0], row["pixels"][0]) for row in own] == [(n, n) for n in range(30)]
    hidden = [row["observation"][0] for row in own if not row["is_visible"]]
    assert hidden == [2, 3, 4, *range(10, 20)]
    assert all(row["is_visible"] for row in rows if row["observation"][0] < 0)
    assert sum(row["asked"] for row in rows) == rows[-1]["labels"]
    assert [row["round"] for row in rows[1:]] == [r["round"] + r["ends_round"] for r in rows[:-1]]
    assert len({(row["episode"], row["observation"][0] // 10) for row in rows}) == len(
        {row["episode"] for row in rows}
    )
    if not any(source for source, _ in interruptions):
        assert [row["episode"] for row in own] == [n // 10 for n in range(30)]
    assert not deployment.list_files()


def test_spool_is_kept_for_its_own_run_and_named_in_the_log(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.record_rows(create_session_rows(), 0)
    directory = deployment.list_files()[0].parent
    assert deployment.log[-1].startswith(f"30 undelivered steps wait in {directory};")
    own_run, deployment.run_directory = deployment.run_directory, tmp_path / "other"
    deployment.log.clear()
    deployment.upload_spool()
    assert deployment.log[0].startswith(f"30 undelivered steps wait in {directory};")
    assert deployment.log[0].endswith(str(own_run))

    copy = shutil.copytree(directory, directory.with_name(Run(tmp_path / "other").run_id))
    deployment.upload_spool()
    assert any(f"belongs to robot '' of {own_run}" in line for line in deployment.log)
    assert len(list(copy.iterdir())) == len(list(directory.iterdir()))
    assert not deployment.read_rows()

    deployment.run_directory = own_run
    deployment.upload_spool()
    assert len(deployment.read_rows()) == 30


def test_running_robot_stops_when_the_restarted_aggregator_has_other_steps(tmp_path):
    deployment = Deployment(tmp_path)
    with deployment.open_receiver() as receiver:
        delivery = deployment.start_robot(receiver)
        queue = delivery.open_queue()
        for row in create_session_rows():
            queue.append(row)
        receiver.add_row("", create_row(0))
        status = deployment.get_status(receiver)
    delivery.on_status(status)
    with pytest.raises(DaggerError, match="now records another run"):
        delivery.on_status(status.model_copy(update={"run_id": "other", "writer_id": "new"}))
    deployment.append_foreign_steps(IMPORTED, 3)
    with deployment.open_receiver() as receiver, pytest.raises(DaggerError, match="gained or lost"):
        delivery.on_status(deployment.get_status(receiver))
    assert delivery.writer_id == status.writer_id
    delivery.close()
    deployment.upload_spool()
    assert len(deployment.read_rows()) == 33


def test_corrupt_records_count_as_lost_and_their_file_is_kept(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.record_rows([create_row(index) for index in range(30)], 0)
    path = deployment.list_files()[0]
    path.write_bytes(path.read_bytes().replace(b'"index":5,', b'"index":6,'))
    deployment.upload_spool()
    assert [row["observation"][0] for row in deployment.read_rows()] == [*range(4), *range(8, 30)]
    assert Run(deployment.run_directory).read_progress().lost == 4
    assert deployment.list_files() == [path.with_suffix(".corrupt")]
    assert any("is corrupt" in line for line in deployment.log)


def test_flipped_bit_is_corruption_and_a_truncation_is_not(tmp_path):
    context = spool_format.StepContext(0, True, None)
    steps = [spool_format.SpooledStep(create_row(index), context) for index in range(3)]
    records = [spool_format.encode_record(ORIGIN, [each]) for each in steps]
    data, path = b"".join(records), tmp_path / spool_format.format_segment_name(1, 0, 0)

    def read_segment(content):
        path.write_bytes(content)
        reader = spool_format.SegmentReader(path)
        return [get_marker(row) for row, _ in reader], reader.is_corrupt

    for position in range(len(data)):
        flipped = bytearray(data)
        flipped[position] ^= 1 << position % 8
        record_index = position // len(records[0])
        expected = [(n, n, n, bytes([n])) for n in range(3) if n != record_index]
        assert read_segment(flipped) == (expected, True)
        assert read_segment(data[:position]) == (expected[:record_index], False)
    assert read_segment(data + bytes(5000)) == ([(n, n, n, bytes([n])) for n in range(3)], False)


def test_long_outage_keeps_memory_bounded_and_every_step_is_resent(tmp_path, monkeypatch):
    monkeypatch.setattr(send_buffer, "RESEND_SECONDS", 0.2)
    resent = {}

    def send(rows, is_resend):
        resent.update({row.step.index: get_marker(row) for row in rows if is_resend})

    buffer = send_buffer.SendBuffer(send, SPEC.size)
    queue = buffer.queue = spool.Spool(RobotTotals(), tmp_path / "spool", ORIGIN, capacity=20)
    for index in range(300):
        wait_until(lambda: queue.has_capacity(), poll_interval=0.001)
        buffer.add(create_row(index))
        assert len(queue._rows) <= 20

    def resend_and_acknowledge():
        buffer.resend_overdue(40)
        buffer.acknowledge(len(resent))
        return not buffer

    wait_until(resend_and_acknowledge, 20)
    assert list(resent.values()) == [(n, n, n % 256, bytes([n % 256])) for n in range(300)]
    queue.close()
    assert not (tmp_path / "spool").exists()


def test_only_unacknowledged_steps_are_written_and_without_a_close(tmp_path):
    queue = spool.Spool(RobotTotals(), tmp_path, ORIGIN, capacity=100)
    for index in range(10):
        queue.append(create_row(index))
    queue.acknowledge(7)
    wait_until(lambda: not queue.unwritten_count, 5)
    assert spool_format.summarize_spool(tmp_path) == (3, "/run")
    queue.close()


@contextmanager
def limit_file_size(byte_count):
    previous_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limit[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limit)
        signal.signal(signal.SIGXFSZ, previous_handler)


def test_full_disk_is_reported_and_the_steps_are_written_once_it_has_space(tmp_path):
    deployment = Deployment(tmp_path)
    with deployment.open_receiver() as receiver:
        delivery = deployment.start_robot(receiver)
    queue = delivery.open_queue()
    with limit_file_size(500):
        for row in create_session_rows():
            queue.append(row)
        wait_until(lambda: delivery.warning, 5)
        delivery.poll()
    assert "File too large; steps are kept in memory only" in deployment.log[-1]
    wait_until(lambda: not queue.unwritten_count, 5)
    assert not delivery.warning
    delivery.close()
    deployment.upload_spool()
    assert len(deployment.read_rows()) == 30
    assert not deployment.list_files()


def test_blocked_disk_blocks_no_append_and_fills_the_queue(tmp_path):
    fifo = tmp_path / spool_format.format_segment_name(create_step(0).stamp, 0, 0)
    os.mkfifo(fifo)  # Opening it for writing blocks until it has a reader.
    queue = spool.Spool(RobotTotals(), tmp_path, ORIGIN, capacity=20)
    for index in range(20):
        assert queue.has_capacity()
        queue.append(create_row(index))
        time.sleep(0.002)
    assert not queue.has_capacity()
    assert len(queue.read_rows(0, 40)) == 20
    queue.acknowledge(20)
    assert queue.has_capacity()
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    queue.close()
    os.close(reader)
