"""In the graph, a format-1 model or run receives observations in its own encoding."""

import shutil
import sys

import pytest

from dagger_ros.core.spec import RAW_ENCODING
from dagger_ros.data.run import Run
from dagger_ros.ros import topics
from support import CLI, ROOT, count_stored_steps, read_step_rows, wait_until

FIXTURES = ROOT / "test" / "fixtures" / "format1"
# The stand-in's `range_max`. The current encoding reads its missing returns as 10 m.
RAW_MAX_RANGE = 100

pytestmark = pytest.mark.real_time


def test_deployed_format_1_model_receives_raw_scans(start_job, probe):
    start_job(sys.executable, "-B", FIXTURES / "format1_robots.py", "base")
    observations = probe.collect_messages(topics.OBSERVATION)
    start_job(*CLI, "deploy", FIXTURES / "base.yaml", "--model", FIXTURES / "onnx" / "base.onnx")
    probe.spin_until(lambda: any(RAW_MAX_RANGE in message.position for message in observations))
    assert not any(10 in message.position[:12] for message in observations)


def test_resumed_format_1_run_stores_raw_scans(start_job, tmp_path):
    run = shutil.copytree(FIXTURES / "runs" / "base", tmp_path / "run")
    old_step_count = count_stored_steps(run)
    start_job(sys.executable, "-B", FIXTURES / "format1_robots.py", "base")
    start_job(*CLI, "launch", FIXTURES / "base.yaml", "labels=1000", "--run", run)
    wait_until(lambda: count_stored_steps(run) > old_step_count + 20, poll_interval=0.2)
    ranges = {
        value for step in read_step_rows(run)[old_step_count:] for value in step["observation"]
    }
    assert RAW_MAX_RANGE in ranges
    assert 10 not in ranges
    assert Run(run).spec.encoding == RAW_ENCODING
