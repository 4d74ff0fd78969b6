"""What the console shows of simulations, fleets and comparisons."""

from contextlib import closing

import numpy as np
import pytest

from dagger_ros.config import loader
from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.page_state import PageState
from dagger_ros.console.robot_view import RobotView
from dagger_ros.core.commands import EpisodeStatus, RecentEpisode
from dagger_ros.core.comparison import ComparisonStatus, Trial
from dagger_ros.core.operator_view import ScanGauge, TaskDescription
from dagger_ros.core.readings import Scan
from dagger_ros.core.status import TrainerStatus
from dagger_ros.sim.operator_view import describe_task, read_gauges
from dagger_ros.sim.simulation import GymnasiumRobot
from support import create_step


def create_state(*, has_base=False):
    """Return a fleet in which robot a runs model 1 and robot b runs model 2, while 3 waits."""
    state = PageState(FleetView(RobotView(setup={"is_deployment": False, "has_base": has_base})))
    state.trainer_status = TrainerStatus(rounds=3, driving=3)
    for model, robot in enumerate("ab", 1):
        view = state.fleet.get_robot_view(robot)
        view.update(state="armed", asking=False)
        view.on_step(create_step(0, driver="policy", model=model, policy_action=[model, 0]))
        view.on_step(create_step(1, driver="hold"))  # A late tick has no model.
        view.on_episode_status(EpisodeStatus(episodes=(RecentEpisode(0, 0, 2),), target=0))
    state.fleet.select_robot("a")
    return state


def test_model_and_rollback_target_are_the_selected_robots():
    state = create_state()
    for robot, expected in (("a", 1), ("b", 2)):
        state.fleet.select_robot(robot)
        fields = state.get_fields()
        assert (fields["model"], fields["rollback_model"]) == (expected, expected)
        assert fields["next_model"] == 3


def test_override_of_the_base_is_shown():
    state = create_state(has_base=True)
    for policy_action, expected in (([0, 1], False), ([1, 1], True)):
        step = create_step(2, model=1, policy_action=policy_action, base_action=[0, 1])
        state.fleet.get_robot_view("a").on_step(step)
        assert state.get_fields()["is_overriding"] is expected


def test_blind_fields_are_the_same_whichever_model_drives():
    blind_fields = []
    for model in (1, 2):
        state = create_state()
        state.trainer_status = TrainerStatus(rounds=2, driving=model, warning=f"model {model}")
        state.comparison = ComparisonStatus(is_running=True, trial=Trial(token=model, seed=0))
        step = create_step(2, driver="policy", model=model, policy_action=[model, 0])
        state.fleet.get_robot_view("a").on_step(step)
        blind_fields.append(state.get_fields())
    assert blind_fields[0] == blind_fields[1]


@pytest.mark.parametrize(
    ("end_cause", "expected"), [("task", "the cube fell"), ("time_limit", "the time ran out")]
)
def test_failure_has_its_reason(end_cause, expected):
    state = create_state()
    view = state.fleet.get_robot_view("a")
    view.on_task(TaskDescription(failure="the cube fell"))
    episode = RecentEpisode(0, 0, 2, success=False, end_cause=end_cause)
    view.on_episode_status(EpisodeStatus(episodes=(episode,), target=0))
    last_episode = state.get_fields()["last_episode"]
    assert (last_episode["success"], last_episode["ending"]) == (False, expected)


@pytest.mark.parametrize(("name", "joint_count", "scan_count"), [("pick", 9, 0), ("drive", 0, 1)])
def test_bundled_task_describes_itself_before_the_first_move(name, joint_count, scan_count):
    config = loader.load_config(name)
    with closing(GymnasiumRobot(config)) as simulation:
        simulation.reset(0)
        task, gauges = describe_task(simulation, config), read_gauges(simulation)
        assert task.goal and task.failure
        assert task.step_limit == simulation.env.time_limit
        assert len(task.directions) == simulation.spec.action.size
    assert (len(gauges.joints), len(gauges.scans)) == (joint_count, scan_count)
    assert all(joint.limits[0] <= joint.position <= joint.limits[1] for joint in gauges.joints)


def test_dense_scan_keeps_its_nearest_return_and_drops_invalid_beams():
    ranges = np.full(4000, 3, np.float32)
    ranges[:4] = np.nan, np.inf, 0, -np.inf
    ranges[1000] = 0.5  # To the left.
    gauge = ScanGauge.from_scan("scan", Scan(ranges, 0.1, 100, 0, 0, np.pi / 2000), 0)
    assert gauge.max_range == 10
    assert min(gauge.points, key=np.linalg.norm) == (0, 0.5)
    assert len(gauge.points) < 1000 and np.isfinite(gauge.points).all()
