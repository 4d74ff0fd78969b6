import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.core.step import Row
from dagger_ros.data import send_buffer
from support import create_step


def create_buffer(size=3):
    sent = []

    def send(rows, is_resend):
        sent.append(([row.step.index for row in rows], is_resend))

    return send_buffer.SendBuffer(send, size), sent


@given(st.lists(st.booleans(), max_size=150), st.sampled_from([0, 3, 1000, 100_000]))
def test_flush_sends_each_step_once_in_order_and_episode_end_immediately(endings, size):
    buffer, sent = create_buffer(size)
    for index, is_last_step in enumerate([*endings, True]):
        buffer.add(Row(np.zeros(size), create_step(index, ending="cut" if is_last_step else None)))
        buffer.flush()
        assert not is_last_step or sent[-1][0][-1] == index
    assert [index for batch, _ in sent for index in batch] == list(range(len(endings) + 1))
    assert all(len(batch) == 1 or len(batch) * max(size, 128) <= 4096 for batch, _ in sent)


@pytest.mark.parametrize(("max_steps", "expected"), [(None, [[2, 3, 4]]), (2, [[2, 3], [4]])])
def test_resend_overdue_flushes_and_then_resends_unacknowledged_steps(
    monkeypatch, max_steps, expected
):
    monkeypatch.setattr(send_buffer, "RESEND_SECONDS", 0.3)
    buffer, sent = create_buffer()
    for index in range(5):
        buffer.add(Row(np.zeros(3), create_step(index)))
    buffer.resend_overdue(max_steps)
    assert sent == [([0, 1, 2, 3, 4], False)]
    buffer.acknowledge(2)
    time.sleep(0.35)
    buffer.resend_overdue(max_steps)
    buffer.resend_overdue(max_steps)
    assert sent[1:] == [(batch, True) for batch in expected]
