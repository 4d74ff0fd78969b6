import atexit
import contextlib
import gc
import itertools
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Idle threads of torch and NumPy would spin on the other workers' cores. They read this on import.
os.environ["OMP_NUM_THREADS"] = "1"

from support import CLI, Job, create_two_hosts, skip_or_fail

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 4
# Away from domain 0, where a developer's own nodes are likely to be, and from other workers.
os.environ["ROS_DOMAIN_ID"] = str(10 + 22 * _WORKER + os.getpid() % 15)
# Keeps the tests' spools out of the developer's home directory.
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="dagger-ros-state-")
atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)
# The hub's client overflows on a very large timeout, so cap it at one day.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_TIME_SENSITIVE_FIXTURES = {"start_job", "probe", "hosts"}
# The IDs of further tests whose subject has timeouts start with one of these.
_TIME_SENSITIVE_PREFIXES = (
    "test/control/",
    "test/data/test_episodes.py",
    "test/data/test_originals.py",
    "test/data/test_send_buffer.py",
    "test/data/test_spool.py",
    "test/policies/test_policies.py::test_a_slow_policy",
    "test/rollout/",
    "test/ros/",
    "test/sim/test_view_renderer.py",
    "test/teleop/",
    "test/test_packaging.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the time-sensitive tests, and start with the real-time ones, which take longest."""
    for item in items:
        if (
            item.nodeid.startswith(_TIME_SENSITIVE_PREFIXES)
            or _TIME_SENSITIVE_FIXTURES.intersection(item.fixturenames)
            or item.get_closest_marker("requires_program")
        ):
            item.add_marker("time_sensitive")
    items.sort(key=lambda item: item.get_closest_marker("real_time") is None)


def pytest_collection_finish():
    gc.freeze()  # A full collection over the libraries' objects would stall a test.


def pytest_runtest_setup(item):
    for marker in item.iter_markers("requires_program"):
        (program,) = marker.args
        if not shutil.which(program):
            skip_or_fail(f"needs {program} on PATH")


@pytest.fixture
def start_job(tmp_path):
    """Start commands, and terminate those still running after the test.

    `launch` comes from the fork server, unless it needs another PYTHONPATH.
    """
    jobs, job_indices = [], itertools.count()

    def start(*command, **options):
        is_launch = list(command[: len(CLI) + 1]) == [*CLI, "launch"]
        has_python_path = "PYTHONPATH" in options.get("env", {})
        options.setdefault("use_fork_server", is_launch and not has_python_path)
        jobs.append(Job(command, tmp_path / f"job{next(job_indices)}.log", **options))
        return jobs[-1]

    yield start
    for job in jobs:
        job.terminate()
        print(job.stderr[-3000:])  # pytest shows it if the test has failed.


@pytest.fixture
def hosts():
    with contextlib.ExitStack() as stack:
        try:
            prefixes = stack.enter_context(create_two_hosts())
        except PermissionError as error:
            skip_or_fail(str(error))
        yield prefixes


@pytest.fixture
def probe():
    from probe import Probe  # Imports rclpy, which most tests do not need.

    with Probe(int(os.environ["ROS_DOMAIN_ID"])) as opened:
        yield opened
