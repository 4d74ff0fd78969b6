"""The command that calls a service of a running graph."""

from typing import Annotated

import typer

from dagger_ros.cli.common import JsonOption, report_results
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation
from dagger_ros.ros.service_names import SERVICES, resolve_service

_SERVICE = typer.Argument(
    metavar="SERVICE", help=f"One of {', '.join(SERVICES)}. For a robot of a fleet: NAME/arm."
)
_TIMEOUT = typer.Option(min=0.1, max=600, help="Seconds to wait for the service and its response.")


def call(
    service: Annotated[str, _SERVICE],
    timeout: Annotated[float, _TIMEOUT] = 5.0,
    as_json: JsonOption = False,
) -> None:
    """Arm or disarm the robot, annotate an episode, or roll a model back."""
    full_name = resolve_service(service)
    installation.require_ros()
    with report_results(as_json) as results:
        from dagger_ros.ros.service_client import call_service

        result = call_service(full_name, timeout)
        if as_json:
            results |= result._asdict()
    server = f"{full_name} (simulation on this host)" if result.loopback else full_name
    if not result.success:
        raise DaggerError(f"{server} refused: {result.message}")
    if not as_json:
        print(f"{server}: {result.message or 'ok'}")
