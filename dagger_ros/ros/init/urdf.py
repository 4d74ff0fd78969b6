"""Reads the joints and the root link of a URDF."""

import math
from typing import NamedTuple
from xml.etree import ElementTree


class UrdfJoint(NamedTuple):
    """A movable joint. Each limit is None if the URDF does not give a usable one."""

    kind: str = ""
    lower: float | None = None
    upper: float | None = None
    velocity: float | None = None
    effort: float | None = None
    is_mimic: bool = False


class Urdf(NamedTuple):
    """The joints are in document order. `root_link` is None if there is not exactly one."""

    joints: dict[str, UrdfJoint]
    root_link: str | None


def parse_urdf(text: str) -> Urdf:
    """Return the content of a URDF, or raise ValueError if it is not XML."""
    try:
        robot = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    # Only direct children: <ros2_control> and <transmission> have <joint> elements too.
    joints = {
        element.get("name", ""): _parse_joint(element)
        for element in robot.findall("joint")
        if element.get("type") != "fixed"
    }
    links = {element.get("name") for element in robot.findall("link")}
    roots = links - {element.get("link") for element in robot.findall("joint/child")}
    return Urdf(joints, roots.pop() if len(roots) == 1 else None)


def _parse_joint(element: ElementTree.Element) -> UrdfJoint:
    kind, limit = element.get("type", ""), element.find("limit")
    attributes = {} if limit is None else limit.attrib
    # An omitted position limit is 0 in a URDF.
    lower, upper = (_parse_number(attributes.get(key, "0")) for key in ("lower", "upper"))
    if kind == "continuous" or lower is None or upper is None or lower >= upper:
        lower = upper = None
    velocity, effort = (_parse_number(attributes.get(key, "")) for key in ("velocity", "effort"))
    is_mimic = element.find("mimic") is not None
    return UrdfJoint(kind, lower, upper, _keep_positive(velocity), _keep_positive(effort), is_mimic)


def _parse_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _keep_positive(number: float | None) -> float | None:
    return number if number and number > 0 else None
