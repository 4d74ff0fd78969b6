"""The execution of a base policy's chunks, on an explicit clock."""

from concurrent.futures import Future

import numpy as np
import pytest

from dagger_ros.config.learner import MAX_CHUNK
from dagger_ros.core.step import Tick
from dagger_ros.policies.base import real_time_executor
from dagger_ros.policies.base.callable_base import CallableBase
from dagger_ros.policies.base.executor import BaseExecutor
from support import SPEC

PERIOD = 0.05


class Simulation:
    """Runs ticks as the collector does. Each observation holds its tick's index."""

    def __init__(self, function, latency):
        self.latency = latency
        self.now = self.tick_index = self.cursor = 0
        self.pending = None
        self.executor = real_time_executor.RealTimeBaseExecutor(
            CallableBase(SPEC, function), self, PERIOD, lambda: self.now
        )

    def submit(self, function, *arguments):
        self.pending = Future(), self.now, function, arguments
        future = self.pending[0]
        self.finish_query()
        return future

    def finish_query(self):
        if self.pending and self.now >= self.pending[1] + self.latency:
            future, _, function, arguments = self.pending
            self.pending = None
            try:
                future.set_result((function(*arguments)[0], self.latency))
            except Exception as error:
                future.set_exception(error)

    def run_tick(self, is_engaged=False):
        """Return the base's action, and whether the robot executes it."""
        self.now = self.tick_index * PERIOD
        self.finish_query()
        vector = np.array([self.tick_index / 1000, 0, 0])
        base_action = self.executor.select_action(
            Tick(self.tick_index, 0, vector, cursor=self.cursor)
        )
        is_executed = not is_engaged and base_action is not None and not base_action.is_stale
        self.cursor += MAX_CHUNK if is_engaged else is_executed
        self.tick_index += 1
        return base_action and base_action.action, is_executed


@pytest.fixture(autouse=True)
def _skip_waits(monkeypatch):
    monkeypatch.setattr(real_time_executor, "_WAIT_FRACTION", 0.0)


def echo_tick_index(observation):
    """Return 20 actions: the observation's tick, and the tick for which each action is meant."""
    return np.stack([np.full(20, observation[0]), observation[0] + np.arange(20) / 1000], axis=1)


def test_simulation_executes_whole_chunks_and_resets_the_base_after_an_intervention():
    class Base:
        reset_count = 0

        def __call__(self, observation):
            return echo_tick_index(observation)[:3]

        def reset(self):
            self.reset_count += 1

    base = Base()
    executor = BaseExecutor(CallableBase(SPEC, base))
    ticks = [
        Tick(0, 0, np.array([index / 1000, 0, 0]), cursor=cursor)
        for index, cursor in enumerate([0, 1, 2, 3, 4, 4 + MAX_CHUNK, 5 + MAX_CHUNK])
    ]
    sources = [round(1000 * executor.select_action(tick).action[0]) for tick in ticks]
    assert (sources, base.reset_count) == ([0, 0, 0, 3, 3, 5, 5], 2)


def test_late_chunks_join_without_a_hold_and_stay_aligned():
    simulation = Simulation(echo_tick_index, latency=0.31)
    results = [simulation.run_tick() for _ in range(200)]
    assert [is_executed for _, is_executed in results] == [False] * 7 + [True] * 193
    intended_ticks = [1000 * action[1] for action, _ in results[40:]]
    assert intended_ticks == pytest.approx(range(40, 200), abs=0.01)
    assert simulation.executor.fault == ""


def test_disagreeing_chunks_are_cross_faded():
    signs = iter([1, -1] * 100)
    simulation = Simulation(lambda _: np.full((24, 2), next(signs)), latency=0.31)
    actions = np.array([simulation.run_tick()[0] for _ in range(200)][7:])
    assert np.ptp(actions) == 2
    assert np.abs(np.diff(actions, axis=0)).max() <= 0.4 + 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_nothing_from_before_a_hand_back_is_executed_after_it(seed):
    rng = np.random.default_rng(seed)
    simulation = Simulation(echo_tick_index, latency=rng.choice([0, rng.uniform(0, 0.4)]))
    is_engaged, hand_back_index, executed_count = False, 0, 0
    for index in range(300):
        is_engaged ^= rng.random() < 0.05
        action, is_executed = simulation.run_tick(is_engaged)
        if is_engaged:
            hand_back_index = index + 1
        if is_executed:
            executed_count += 1
            assert 1000 * action[0] >= hand_back_index - 0.01
    assert executed_count


def test_base_is_queried_throughout_a_takeover():
    simulation = Simulation(echo_tick_index, latency=0.31)
    results = [simulation.run_tick(is_engaged=index >= 40) for index in range(140)]
    intended_ticks = [1000 * action[1] for action, _ in results[40:]]
    assert intended_ticks == pytest.approx(range(40, 140), abs=0.01)


@pytest.mark.parametrize(
    ("chunk", "latency", "fault"),
    [
        (np.full((20, 2), np.nan), 0.1, "not finite"),
        (np.zeros((20, 2)), 1000, "has not answered for 1 s"),
        (np.zeros((2, 2)), 0.3, "too slow: it answers in 0.3 s"),
    ],
)
def test_failing_base_holds_with_a_reason_and_recovers(chunk, latency, fault):
    reply = [np.zeros((20, 2))]
    simulation = Simulation(lambda _: reply[0], latency=0.1)
    assert [simulation.run_tick() for _ in range(30)][-1][1]
    reply[0], simulation.latency = chunk, latency
    results = [simulation.run_tick() for _ in range(80)]
    assert not any(is_executed for _, is_executed in results[20:])
    assert simulation.executor.has_failed
    assert fault in simulation.executor.fault
    reply[0], simulation.latency = np.zeros((20, 2)), 0.1
    assert [simulation.run_tick() for _ in range(30)][-1][1]
    assert (simulation.executor.has_failed, simulation.executor.fault) == (False, "")
