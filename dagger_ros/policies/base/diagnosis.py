"""Checks a base policy's replies and latency, without moving the robot."""

import time

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.base.real_time_executor import describe_latency

# A model's first call may compile it, so that call is not timed, and has a longer timeout.
_WARM_UP_TIMEOUT_FACTOR = 4
_TIMED_QUERY_COUNT = 3


def diagnose_base(base: BasePolicy, tick: Tick, rate: float) -> list[str]:
    """Query `base` with `tick`, and return each problem. At a `rate` of 0, any latency will do."""
    timeout = base.timeout
    latencies = []
    try:
        base.connect()
        base.timeout = _WARM_UP_TIMEOUT_FACTOR * timeout
        chunk = base.predict_chunk([tick], is_first=True)
        base.timeout = timeout
        for _ in range(_TIMED_QUERY_COUNT):
            start_time = time.monotonic()
            chunk = base.predict_chunk([tick] * base.history, is_first=True)
            latencies.append(time.monotonic() - start_time)
    except DaggerError as error:
        return [f"{error}."]
    problem = describe_latency(min(latencies), len(chunk) / rate) if rate else ""
    return [f"{problem}."] if problem else []
