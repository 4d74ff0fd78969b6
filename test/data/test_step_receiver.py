"""Ordering a running robot's rows."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.control.observation_assembler import ObservationAssembler
from dagger_ros.core.camera import Camera
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import RobotTotals, Row
from dagger_ros.data.reorder_buffer import MAX_PENDING_STEPS, ReorderBuffer
from support import SPEC, create_step


def make_row(index, **changes):
    return Row(np.full(3, index), create_step(index, **changes))


@given(st.permutations(range(12)), st.lists(st.integers(0, 11), max_size=30), st.randoms())
def test_each_step_is_released_once_in_order_whatever_the_delivery(order, repeats, random):
    order, counts = list(order), Counter()
    for repeat in repeats:
        order.insert(random.randrange(len(order) + 1), repeat)
    joiner = ReorderBuffer(SPEC, RobotTotals(), counts)
    rows = [row for index in order for row in joiner.add_row(make_row(index))]
    assert [(row.observation[0], row.step.index) for row in rows] == [(n, n) for n in range(12)]
    assert counts["duplicate"] == len(repeats)


@given(st.permutations(range(24)))
def test_each_row_gets_the_image_of_its_stamp_whatever_the_delivery(order):
    camera = Camera.from_source(("eye",), (2, 2, 3), 64)
    spec = Spec(parts=SPEC.parts, cameras=(camera,), action=SPEC.action)
    joiner, rows = ReorderBuffer(spec, RobotTotals(), Counter()), []
    gatherer = ObservationAssembler(spec, lambda row: rows.extend(joiner.add_row(row)))
    for is_image, index in (divmod(number, 12) for number in order):
        if is_image:
            gatherer.add_image(0, (create_step(index).stamp, np.full(camera.size, index, np.uint8)))
        else:
            gatherer.add_vector(make_row(index))
    assert [(row.step.index, row.pixels[0]) for row in rows] == [(n, n) for n in range(12)]


def test_misshapen_rows_are_counted_and_rows_far_beyond_a_gap_are_not_kept():
    counts = Counter()
    joiner = ReorderBuffer(SPEC, RobotTotals(), counts)
    assert not joiner.add_row(make_row(0, action=[1.0]))
    assert not joiner.add_row(make_row(0)._replace(observation=np.zeros(2)))
    assert counts == {"misshapen": 2}
    for index in range(1, MAX_PENDING_STEPS + 10):
        joiner.add_row(make_row(index))
    assert len(joiner.add_row(make_row(0))) == MAX_PENDING_STEPS
