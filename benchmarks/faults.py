"""Latency from each fault to the hold command, on the test suite's stand-in base at 20 Hz."""

import os
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.common import ROOT, Sandbox, format_range, print_table

sys.path.insert(0, str(ROOT / "test"))
import deployed_base
from probe import Probe
from support import Job


def main() -> None:
    """Inject each fault at a random phase of the tick, and monitor the command topic."""
    latencies = defaultdict(list)
    for terminating_fault in deployed_base.TERMINATING_FAULTS:
        for fault, seconds in _measure_graph(terminating_fault):
            latencies[fault].append(1000 * seconds)
    timeouts = {fault: timeout for fault, (timeout, _) in deployed_base.FAULTS.items()}
    rows = [
        [fault, f"{1000 * timeouts.get(fault, 0):.0f}", format_range(values, ".0f"), len(values)]
        for fault, values in latencies.items()
    ]
    print_table(
        "Latency from fault to hold (ms): median (minimum to maximum)",
        ["Fault", "Timeout", "Latency", "Trials"],
        rows,
    )


def _measure_graph(terminating_fault: str) -> Iterator[tuple[str, float]]:
    """Yield each recoverable fault, and then `terminating_fault`, with its latency in seconds."""
    with Sandbox() as sandbox:

        def start_job(*command: object, **options: Any) -> Job:
            log_path = sandbox.directory / f"{len(command)}.log"
            job = Job(command, log_path, env=sandbox.environment, **options)
            sandbox.callback(job.terminate)
            return job

        def measure_latency(fault: str) -> float:
            base.arm()
            probe.spin_for(random.uniform(0.1, 0.15))
            return base.measure_hold_latency(fault)

        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"  # The probe runs in this process.
        start_job(*deployed_base.get_standin_command("base"))
        probe = sandbox.enter_context(Probe(int(sandbox.environment["ROS_DOMAIN_ID"])))
        model_path = deployed_base.write_turning_model(sandbox.directory / "turning.safetensors")
        base = deployed_base.DeployedBase(start_job, probe, model_path)
        for fault in deployed_base.FAULTS:
            yield fault, measure_latency(fault)
            if fault in deployed_base.SILENCING_FAULTS:
                base.set_fault(fault, False)
            probe.spin_until(lambda: base.statuses[-1]["state"] == "disarmed")
            base.set_fault(fault, False)
        yield terminating_fault, measure_latency(terminating_fault)
