"""The description of the graph, which both `ros2 launch` and `dagger-ros launch` start."""

import json
import os
import signal
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.config.training_choices import get_model_choices, may_change_view
from dagger_ros.control.binding_checks import require_usable_bindings
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.model_names import BASE_NAME
from dagger_ros.data import layout
from dagger_ros.data.template_runs import select_config_source
from dagger_ros.ros import isolation
from dagger_ros.ros.installation import require_ros
from dagger_ros.ros.service_names import NAMESPACE

LAUNCHER_PID_VARIABLE = "DAGGER_ROS_LAUNCHER_PID"
# A node's exit statuses for an unfinished run. Under `ros2 launch`, see `stop_marker`.
EXIT_FAILED, EXIT_STOPPED = 2, 130
# A fleet has one node of each of these roles. In a split graph they run on the workstation, except
# that a single robot's console runs on the robot.
SHARED_ROLES = ("aggregator", "trainer", "console")
Side = Literal["all", "robot", "workstation"]


class NodeDescription(NamedTuple):
    """A node to start, and the robot of a fleet that it belongs to, if any."""

    role: str
    robot: str = ""

    @property
    def namespace(self) -> str:
        """The node's ROS namespace."""
        return f"{NAMESPACE}/{self.robot}".rstrip("/")

    def __str__(self) -> str:
        return f"{self.robot}/{self.role}".lstrip("/")


@dataclass(frozen=True)
class GraphDescription:
    """The nodes to start, with their common arguments and environment.

    Attributes:
        arguments: Each node's command-line arguments.
        environment: Variables to add to each node's environment.
        banner: The start-up message, which names the nodes and the ROS domain.
        domain_lock: Keeps other simulations out of the domain for as long as it is open.
        refit_arguments: If the settings change the run's training choices, the arguments of the
            `dagger-ros fit` that retrains it. Otherwise the trainer node does so, once started.
    """

    nodes: list[NodeDescription]
    arguments: list[str]
    environment: dict[str, str]
    banner: str
    domain_lock: socket.socket
    refit_arguments: list[str]


def list_nodes(config: Config) -> list[str]:
    """Return the node roles that `config` requires."""
    roles = {
        "robot": True,
        "policy": True,
        "expert": config.mode.has_operator or not config.mode.is_deployment,
        "aggregator": not config.mode.is_deployment,
        "trainer": not config.mode.is_deployment,
        "console": config.mode.has_operator and config.console.enabled and not config.operator,
        "comparison": bool(config.comparison.directory),
        "operator": config.operator is not None,
    }
    return [role for role, is_required in roles.items() if is_required]


def describe_graph(
    source: str,
    run: Path | None,
    overrides: list[str],
    *,
    side: str = "all",
    sim_time: bool = False,
) -> GraphDescription:
    """Validate the settings, and lock a ROS domain: for a simulation, the first unused one."""
    requested_source = source
    source = select_config_source(source, run)
    config = loader.load_config(source, loader.parse_overrides(overrides))
    require_ros()
    if config.mode.is_deployment and run:
        raise DaggerError(
            f"a deployed model records nothing, so the run directory {run} would stay unused; "
            "omit either the run directory or the model"
        )
    if config.robot:
        require_usable_bindings(config.robot)
    options = loader.read_ros_options(source)
    if run is None and "run" in options:
        run = Path(options["run"])
    if not (config.env or config.robot):
        raise DaggerError("the key 'env' is missing, or 'robot' for a real one")
    if config.is_parallel:
        raise DaggerError("workers and ray are for `dagger-ros train`; a graph takes a fleet")
    nodes = _select_nodes(config, side)
    if run is None and NodeDescription("trainer") in nodes:
        raise DaggerError(
            "the run directory is missing: give --run DIR, or run:=DIR to ros2 launch"
        )
    if config.model == BASE_NAME:
        if not config.base_policy:
            raise DaggerError(f"the model is `{BASE_NAME}`, so the key 'base_policy' is required")
    elif config.mode.is_deployment and not Path(config.model).expanduser().is_file():
        raise DaggerError(f"there is no model file '{config.model}'")
    run = run.expanduser() if run else None
    if choices := _read_adopted_choices(config, run):
        overrides = [*overrides, *(f"{key}={json.dumps(value)}" for key, value in choices.items())]
        config = loader.load_config(source, loader.parse_overrides(overrides))
    if config.robot:
        create_config_spec(config)  # Validates `observations`.
    refit_arguments = []
    if run and NodeDescription("trainer") in nodes and _may_need_refit(config, run):
        refit_arguments = [f"--config={source}", "--", str(run), *overrides]
    # Idle worker threads would spin on the cores that the other nodes need.
    environment = {LAUNCHER_PID_VARIABLE: str(os.getpid()), "OMP_NUM_THREADS": "1"}
    if config.robot or side == "robot":
        domain = isolation.get_user_domain_id()
        domain_lock = isolation.lock_domain_name(domain, f"{NAMESPACE}/{nodes[0]}/launcher")
        if config.robot:
            environment[isolation.ALLOW_NETWORK_VARIABLE] = "1"
    else:
        domain, domain_lock = isolation.claim_domain(f"{NAMESPACE}/{node}" for node in nodes)
    parameters = {
        "config": source,
        "run": str(run.absolute()) if run else None,
        "overrides": overrides,
        "use_sim_time": sim_time or options.get("use_sim_time") is True,
    }
    arguments = ["--ros-args"]
    for name, value in parameters.items():
        # As JSON, so that ROS's YAML parser leaves a path such as `1e3` or `a: b` as text.
        if value:
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    banner = (
        f"Starting {', '.join(map(str, nodes))} under {NAMESPACE}, with ROS_DOMAIN_ID={domain}."
    )
    if source != requested_source:
        banner += f"\nUsing {source}: the run has older message types than '{requested_source}'."
    return GraphDescription(
        nodes,
        arguments,
        environment | {"ROS_DOMAIN_ID": str(domain)},
        banner,
        domain_lock,
        refit_arguments,
    )


def _read_adopted_choices(config: Config, run: Path | None) -> dict[str, Any]:
    """Return the training choices of the deployed model, or those inherited from the run."""
    # Deferred: these import PyArrow or a model's runtime, which a new run does not need here.
    if config.mode.is_deployment:
        from dagger_ros.policies.model_encoding import read_model_spec

        model_spec = read_model_spec(Path(config.model).expanduser())
        return get_model_choices(config, model_spec) if model_spec else {}
    if run is None or not (run / layout.MANIFEST).is_file():
        return {}
    from dagger_ros.data.run_encoding import read_inherited_choices

    return read_inherited_choices(config, run)


def _may_need_refit(config: Config, run: Path) -> bool:
    if not layout.list_segment_numbers(run):
        return False
    from dagger_ros.data.run import Run

    stored_run = Run(run)
    return may_change_view(stored_run.load_config(), config) or stored_run.has_stale_model()


def _select_nodes(config: Config, side: str) -> list[NodeDescription]:
    """Return the nodes that run on `side`."""
    valid_sides = get_args(Side) if config.robot or config.fleet else ("all",)
    if side not in valid_sides:
        raise DaggerError(
            f"side is '{side}'; it is all, or for a real robot or a fleet, robot or workstation"
        )
    workstation_roles = SHARED_ROLES if config.fleet else ("aggregator", "trainer")
    nodes = []
    for role in list_nodes(config):
        role_side = "workstation" if role in workstation_roles else "robot"
        if side not in ("all", role_side):
            continue
        if config.fleet and role not in SHARED_ROLES:
            nodes += [NodeDescription(role, robot) for robot in config.fleet]
        else:
            nodes.append(NodeDescription(role))
    return nodes


def format_model_override(model: str | Path) -> str:
    """Return the override that deploys a model file, or the base policy alone."""
    if str(model) == BASE_NAME:
        return f"model={BASE_NAME}"
    return f"model={json.dumps(str(Path(model).expanduser().absolute()), ensure_ascii=False)}"


def format_exit_message(node: NodeDescription, status: int) -> str:
    """Return the error message for a node whose exit `status` stopped the graph."""
    if status == EXIT_FAILED:
        return f"the {node} node stopped with the error above"
    if status == EXIT_STOPPED:
        cause = "was told to stop"
    elif status < 0:
        cause = f"was killed by {signal.Signals(-status).name}"
    else:
        cause = f"died with status {status}"
    return f"the {node} node {cause}; the same command resumes the run"
