"""The console's view model of one robot or of a fleet."""

from typing import Any, NamedTuple

from dagger_ros.console.robot_view import RobotView


class _Priority(NamedTuple):
    """A robot's sort key in the list, lowest first, and the status text shown with its name."""

    rank: int
    status_text: str
    negated_uncertainty: float = 0.0


class FleetView:
    """A `RobotView` for each robot, and one for shared state. Another thread may read `state`.

    Attributes:
        selected_robot: The robot that is displayed and receives the operator's input. A robot
            outside a fleet has the name "".
    """

    def __init__(self, shared: RobotView) -> None:
        self.shared = shared
        self.selected_robot = ""
        self._robot_views: dict[str, RobotView] = {}

    def __contains__(self, robot: str) -> bool:
        return robot in self._robot_views

    @property
    def robot_names(self) -> list[str]:
        """Every robot that has joined, including those that have left."""
        return list(self._robot_views)

    @property
    def state(self) -> dict[str, Any]:
        """The selected robot's state, the shared state, and a fleet's robots by priority."""
        priorities = {
            name: _compute_priority(view.state) for name, view in self._robot_views.items() if name
        }
        robots = [
            {"name": name, "status": priorities[name].status_text}
            for name in sorted(priorities, key=lambda name: (priorities[name], name))
        ]
        fleet_state = {"robots": robots, "selected": self.selected_robot}
        return self._get_selected_state() | self.shared.state | fleet_state

    def find_robot_view(self, robot: str) -> RobotView | None:
        """Return a robot's view, or None if it has not joined."""
        return self._robot_views.get(robot)

    def get_robot_view(self, robot: str) -> RobotView:
        """Return a robot's view, creating it on first use."""
        if robot not in self._robot_views:
            # Replaced rather than mutated, since another thread may be iterating over it.
            self._robot_views = self._robot_views | {robot: RobotView()}
        return self._robot_views[robot]

    def select_robot(self, robot: str) -> bool:
        """Select `robot` unless an intervention is in progress. Return whether it is selected."""
        state = self._get_selected_state()
        is_inactive = state.get("reason") or state.get("gone")
        is_intervening = state.get("driver") == "expert" and not is_inactive
        if robot in self._robot_views and not is_intervening:
            self.selected_robot = robot
        return self.selected_robot == robot

    def _get_selected_state(self) -> dict[str, Any]:
        view = self.find_robot_view(self.selected_robot)
        return view.state if view else {}


def _compute_priority(state: dict[str, Any]) -> _Priority:
    """Rank stationary robots before moving ones, and moving ones by decreasing uncertainty."""
    if state.get("gone"):
        return _Priority(4, "gone")
    if "state" not in state:
        return _Priority(4, "starting")
    if state["state"] == "disarmed":
        return _Priority(0, "stopped")
    if state["asking"]:
        return _Priority(1, "needs you")
    if state["state"] == "resetting":
        return _Priority(2, "to be reset")
    # Rounded, so that small changes do not reorder the list while the operator clicks.
    return _Priority(3, "driving", -round(state.get("uncertainty") or 0, 1))
