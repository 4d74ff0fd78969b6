"""Collects one episode of DAgger in this process."""

from collections.abc import Iterator

from dagger_ros.control.collector import Collector
from dagger_ros.control.episode_loop import iterate_episode
from dagger_ros.core.step import Row, Step, Tick
from dagger_ros.core.tasks import is_known_task
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.policies.policy import Policy
from dagger_ros.teleop.interface import Teleoperator, TickContext


def collect_episode(
    collector: Collector, policy: Policy | None, expert: ScriptedExpert | Teleoperator
) -> Iterator[Row]:
    """Run one episode in which `policy` and `expert` share control, yielding each row.

    This makes the same `Collector` calls as the tick schedulers, with synchronous replies.
    """
    executor = policy.create_executor() if policy else None

    def act(tick: Tick) -> Step:
        has_model = policy is not None and is_known_task(policy.tasks, tick.task)
        proposal = executor.propose(tick) if executor and has_model else None
        if isinstance(expert, ScriptedExpert):
            query = collector.choose_driver(has_model=has_model)
            label = expert.compute_label(query, collector.spec) if query else None
            return collector.act(proposal, label)
        is_requesting_help = collector.shared_control.is_requesting_help
        operator_input = expert.read_input(
            TickContext(collector.create_query(), asking=is_requesting_help)
        )
        assert operator_input is not None  # Only a device on a topic can time out.
        step = collector.act_shared(proposal, operator_input, has_model=has_model)
        expert.send_feedback(step)
        return step

    encoder = OriginalsEncoder(collector.spec)
    for tick, step in iterate_episode(collector.observe, act):
        originals = encoder.encode_readings(tick.readings, step.episode)
        yield Row(tick.vector, step, tick.pixels, originals)
