"""Helpers for tests that start real processes."""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import psutil
import pytest
from forked_process import ForkedProcess

import toy_envs
from dagger_ros.core.descriptors import preserve_descriptors
from dagger_ros.core.errors import DaggerError, format_error
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.core.step import Step
from dagger_ros.data.run import Run
from dagger_ros.policies.policy import Design

ROOT = Path(__file__).parents[1]
CLI = [sys.executable, "-m", "dagger_ros"]
QUICK_SETTINGS = {
    "learner": {"updates": 10, "hidden": [16, 16]},
    "round_labels": 40,
    "round_growth": 0.2,
}
SPEC = Spec(
    parts=(ObservationPart(shape=(3,)),),
    action=ActionSpec(names=("a", "b"), shape=(2,), low=(-1, -1), high=(1, 1)),
)


def create_step(index, **changes):
    """Return a labelled step for SPEC."""
    values = {
        "index": index,
        "stamp": 1000 + index,
        "round": 0,
        "episode": 0,
        "ages": None,
        "model": None,
        "policy_action": None,
        "uncertainty": None,
        "asking": False,
        "asked": True,
        "chance": 1.0,
        "label": [0.5, -0.5],
        "labels": index + 1,
        "driver": "expert",
        "action": [0.5, -0.5],
        "reward": 1.0,
        "success": None,
        "ending": None,
        "hides": None,
        "lost": 0,
        "ends_round": False,
    }
    return Step(**values | changes)


def create_network(spec=SPEC, seed=0, members=2, **design):
    """Return an untrained network."""
    from dagger_ros.policies.factory import build_network
    from dagger_ros.policies.trainable import BuildOptions

    return build_network(spec, Design(members=members, hidden=(4,), **design), BuildOptions(seed))


def write_toy_config(directory, **settings):
    """Write a config for the reach task, and return its path."""
    values = {
        "env": "toy_envs:Reach",
        "expert": "toy_envs:reach_expert",
        "labels": 120,
        **QUICK_SETTINGS,
    }
    path = directory / "toy.yaml"
    path.write_text(json.dumps(values | {"code": [str(Path(toy_envs.__file__).parent)]} | settings))
    return path


def run_cli(*arguments, **options):
    return subprocess.run(
        [*CLI, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def run_cli_json(*arguments, **options):
    result = run_cli(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def invoke_cli(*arguments):
    """Like `run_cli`, but in this process, which saves seconds of imports. For no graph."""
    from dagger_ros import cli

    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with tempfile.TemporaryFile("w+") as json_file:
        with (
            preserve_descriptors(),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            os.dup2(json_file.fileno(), 1)  # --json writes to the descriptor.
            try:
                cli.app(list(map(str, arguments)), prog_name="dagger-ros")
            except SystemExit as error:
                status = error.code
            except (DaggerError, OSError) as error:
                status = 1
                print(f"error: {format_error(error)}", file=stderr)
        json_file.seek(0)
        output = stdout.getvalue() + json_file.read()
    return subprocess.CompletedProcess(arguments, status, output, stderr.getvalue())


def invoke_cli_json(*arguments):
    result = invoke_cli(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_clear_error(result, *phrases):
    assert result.returncode not in (0, None)
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def wait_until(condition, timeout=90, poll_interval=0.02):
    """Return the first true result of `condition`. A costly condition is polled less often."""
    deadline = time.monotonic() + timeout
    while True:
        start_cpu_time = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"timed out on {condition}"
        cpu_seconds = time.thread_time() - start_cpu_time
        time.sleep(max(poll_interval, min(20 * cpu_seconds, 0.2)))


def count_stored_steps(run):
    return Run(run).read_progress().steps if (run / "run.json").exists() else 0


def finish_run(start_job, command, run):
    """Resume a stopped run with a few more labels, and assert that it ends at that budget."""
    label_count = Run(run).read_progress().labels + 20
    start_job(*command, f"labels={label_count}").wait_for_success()
    assert Run(run).summarize()["labels"] == label_count
    assert_dataset_consistent(run)


def read_directory(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_step_rows(run):
    """Return the dataset's rows without the `stamp` column, which differs between runs."""
    return Run(run).read_steps().drop_columns("stamp").to_pylist()


def assert_dataset_consistent(run):
    """Assert that each step is stored once, and each label is counted once."""
    steps = Run(run).read_steps().to_pydict()
    assert steps["index"] == list(range(len(steps["index"])))
    assert steps["stamp"] == sorted(set(steps["stamp"]))
    assert sum(steps["asked"]) == steps["labels"][-1]


def skip_or_fail(reason):
    """Skip a test whose tool is missing. In CI, which must install every tool, fail it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def open_browser(playwright):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags.append("--disable-gpu")  # Emulating one would take the graph's cores.
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextlib.contextmanager
def create_two_hosts():
    """Yield a command prefix for each of two network namespaces that a veth pair joins."""
    names = [f"dagger{os.getpid()}{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        raise PermissionError("needs iproute2 and permission to create network namespaces")
    try:
        lines = [
            f"netns add {names[1]}",
            f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}",
        ]
        for host_number, name in enumerate(names, 1):
            lines += [f"-n {name} address add 10.77.0.{host_number}/24 dev wire"]
            lines += [f"-n {name} link set {device} up" for device in ("lo", "wire")]
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        # Shared memory would bypass the veth pair.
        settings = ["ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET", "FASTDDS_BUILTIN_TRANSPORTS=UDPv4"]
        yield [["ip", "netns", "exec", name, "env", *settings] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class RecordingTransport:
    """Records what a tick scheduler sends."""

    def __init__(self):
        self.ticks, self.queries, self.steps = [], [], []
        self.send_observation = self.ticks.append
        self.send_query = self.queries.append
        self.send_step = self.steps.append
        self.send_batch = lambda rows, again: None


class Job:
    """A command in a process group of its own, with its output in a file.

    With `use_terminal`, the output passes through a pseudo-terminal, and job control applies.
    With `use_fork_server`, a Python command starts with every node's modules imported.
    """

    def __init__(self, command, log, env=None, use_terminal=False, use_fork_server=False):
        self._log, self._terminal = log, None
        command, environment = list(map(str, command)), os.environ | (env or {})
        with log.open("wb") as file:
            if use_fork_server:
                self.process = ForkedProcess(command, log, environment)
                return
            if use_terminal:
                controller, self._terminal = os.openpty()
                self._copier = subprocess.Popen(["cat"], stdin=controller, stdout=file)
                os.close(controller)
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._terminal or file,
                stderr=subprocess.STDOUT,
                env=environment,
                # Not a new session, for which Linux discards Ctrl-Z and schedules separately.
                process_group=0,
            )

    def block_terminal(self, is_blocked):
        """Suspend or resume the terminal's output, as Ctrl-S and Ctrl-Q do."""
        termios.tcflow(self._terminal, termios.TCOOFF if is_blocked else termios.TCOON)

    @property
    def stderr(self):
        return self._log.read_text(errors="replace")

    @property
    def returncode(self):
        return self.process.returncode

    @property
    def domain(self):
        return int(wait_until(lambda: re.search(r"ROS_DOMAIN_ID=(\d+)", self.stderr))[1])

    def get_node_processes(self):
        """Return the launched processes by role."""
        children = psutil.Process(self.process.pid).children()
        return {re.search(r"nodes\.(\w+)", " ".join(c.cmdline()))[1]: c for c in children}

    def signal_process_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def wait(self, seconds=300):
        return self.process.wait(seconds)

    def wait_for_success(self):
        assert self.wait() == 0, self.stderr

    def terminate(self):
        if self.process.poll() is None:
            self.signal_process_group(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(10)
        self.signal_process_group(signal.SIGKILL)
        self.wait()
        if self._terminal:
            self._copier.kill()
            self._copier.wait()
            os.close(self._terminal)
            self._terminal = None
