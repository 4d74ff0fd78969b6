"""What the fork server imports once, and how its children become a Python command."""

import gc
import os
import runpy
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from setproctitle import getproctitle

_ROLES = (
    "robot",
    "robot_simulation",
    "simulation_view",
    "policy",
    "expert",
    "aggregator",
    "trainer",
    "console",
)

os.environ["SPT_NOENV"] = "1"
with suppress(UnicodeDecodeError):
    getproctitle()  # It locates the arguments through the environment, which each child replaces.
gc.disable()
for module_name in ("cli", "ros.supervisor", "sim.drive", *(f"nodes.{role}" for role in _ROLES)):
    import_module(f"dagger_ros.{module_name}")
gc.freeze()
gc.enable()


def run_command(arguments, log_path, environment):
    """Act as `python -m MODULE ...` or `python -c CODE ...`, in a new process group."""
    with log_path.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(environment)
    # Only a config's `code` setting may make the tests' modules importable.
    sys.path[:] = [path for path in sys.path if Path(path) != Path(__file__).parent]
    option, target, *sys.argv[1:] = arguments
    if option == "-m":
        runpy.run_module(target, run_name="__main__")
    else:
        exec(target, {"__name__": "__main__"})
