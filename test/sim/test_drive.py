import gc
import hashlib
import shutil
import sys

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from dagger_ros.experts.drive import expert
from dagger_ros.sim.course import HALF_WIDTH, LENGTH, Course
from dagger_ros.sim.drive import LIDAR_ANGLES, LIDAR_NOISE, LIDAR_RANGE, DriveEnv
from sim_helpers import (
    assert_rendering_has_no_side_effects,
    hash_episode_in_subprocess,
    repeat_action,
    run_expert,
    run_python,
)

BASE_DIAMETER = 0.34


@pytest.fixture
def env():
    with DriveEnv() as env:
        yield env


def is_expert_successful(env):
    return run_expert(env, expert)[-1].info["is_success"]


def hash_episode(env, seed, before_step=lambda: None):
    """Hash an episode of random actions."""
    digest = hashlib.sha256()
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    for _ in range(60):
        before_step()
        observation, reward, *_ = env.step(rng.uniform([0, -1], [1, 1]))
        digest.update(np.concatenate([*observation.values(), [reward]]).tobytes())
    return digest.hexdigest()


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("odometry", [True, False])
def test_env_passes_gymnasium_checker(odometry):
    with DriveEnv(odometry=odometry) as env:
        check_env(env, skip_render_check=True)
        assert list(env.reset(seed=0)[0]) == (["lidar", "speed"] if odometry else ["lidar"])
        assert env.action_space.shape == (len(env.action_names),)


def test_each_pillar_is_passable_on_exactly_one_side():
    for seed in range(50):
        course = Course.create_random(np.random.default_rng(seed))
        for *centre, radius in course.pillars:
            offset = np.linalg.norm(course.centre - centre, axis=1).min()
            assert HALF_WIDTH - offset - radius < BASE_DIAMETER / 2
            assert HALF_WIDTH + offset - radius > 2 * BASE_DIAMETER


def test_get_station_inverts_get_pose():
    course = Course.create_random(np.random.default_rng(0))
    for station in np.linspace(0, LENGTH, 20):
        position, _ = course.get_pose(station, 0.3)
        assert course.get_station(position) == pytest.approx(station, abs=0.02)


def test_expert_succeeds_with_maximum_return(env):
    for seed in range(20):
        env.reset(seed=seed)
        transitions = run_expert(env, expert)
        assert transitions[-1].info["is_success"]
        assert sum(transition.reward for transition in transitions) == pytest.approx(2, abs=0.01)


def test_expert_recovers_from_random_actions(env):
    successes = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        env.reset(seed=seed)
        for _ in range(rng.integers(80)):
            env.step(expert(env.privileged_state()))
        random_actions = rng.uniform(env.action_space.low, env.action_space.high, (3, 2))
        if not any(repeat_action(env, action, 4).terminated for action in random_actions):
            successes.append(is_expert_successful(env))
    assert len(successes) >= 15
    # Random actions can leave the base too fast and too close to a wall to stop.
    assert successes.count(False) <= 1


def test_expert_succeeds_when_base_faces_backwards(env):
    env.reset(seed=0)
    repeat_action(env, [0, 2.5], 14)
    assert env.privileged_state()[0] < 0
    assert is_expert_successful(env)


def test_base_tracks_command_with_limited_acceleration(env):
    env.reset(seed=0)
    assert 0.1 < repeat_action(env, [0.5, 1.0], 1).observation["speed"][0] < 0.25
    assert repeat_action(env, [0.5, 1.0], 4).observation["speed"] == pytest.approx(
        [0.5, 1.0], abs=0.05
    )


def test_zero_action_keeps_position_until_truncation(env):
    env.reset(seed=0)
    start = env.privileged_state()[:2]
    assert repeat_action(env, [0, 0], env.time_limit - 1).ending == (False, False, False)
    assert repeat_action(env, [0, 0], 1).ending == (False, True, False)
    assert env.privileged_state()[:2] == pytest.approx(start, abs=0.005)


@pytest.mark.parametrize("speed", [1.0, 0.2, -0.3])
def test_driving_straight_terminates_with_collision(env, speed):
    env.reset(seed=0)
    assert repeat_action(env, [speed, 0], env.time_limit).ending == (True, False, False)
    assert env.privileged_state()[2:].min() == pytest.approx(BASE_DIAMETER / 2, abs=0.02)


def test_lidar_equals_exact_scan_plus_noise(env):
    env.reset(seed=0)
    scans = np.array([repeat_action(env, [0, 0], 1).observation["lidar"] for _ in range(100)])
    exact_ranges = env.privileged_state()[2:][np.rint(np.degrees(LIDAR_ANGLES) / 5).astype(int)]
    in_range = exact_ranges < LIDAR_RANGE - 0.1
    assert scans.mean(0) == pytest.approx(exact_ranges, abs=0.02)
    assert scans.std(0)[in_range].mean() == pytest.approx(LIDAR_NOISE, rel=0.1)


def test_episode_depends_only_on_seed_and_actions(env):
    first_hash = hash_episode(env, 1)
    assert hash_episode(env, 2) != first_hash
    assert hash_episode(env, 1, env.privileged_state) == first_hash


def test_reset_does_not_leak_meshes(env):
    def count_blocks_after_resets():
        for _ in range(10):
            env.reset()
        gc.collect()
        return sys.getallocatedblocks()

    initial_block_count = count_blocks_after_resets()
    assert count_blocks_after_resets() - initial_block_count < 1000


def test_rendering_returns_frames_without_changing_the_episode(env):
    assert_rendering_has_no_side_effects(env, hash_episode)


def test_subprocess_reproduces_episode_without_extra_output(env):
    output = hash_episode_in_subprocess(__file__, DriveEnv)
    assert output == (hash_episode(env, 1) + "\n", "")


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs a virtual display")
def test_gui_mode_reproduces_episode_without_extra_output(env):
    output = hash_episode_in_subprocess(__file__, DriveEnv, "human", ("xvfb-run", "-a"))
    assert output == (hash_episode(env, 1) + "\n", "")


def test_experts_do_not_import_simulator():
    run_python(
        "import sys; from dagger_ros.experts import drive; from dagger_ros.experts import pick\n"
        "assert drive.expert.privileged and pick.expert.privileged\n"
        "assert not {'pybullet', 'dagger_ros.sim'} & set(sys.modules)"
    )


def test_closed_env_does_not_affect_env_that_reuses_its_client_id():
    closed_env = DriveEnv()
    closed_env.close()
    with DriveEnv() as env:
        env.reset(seed=0)
        closed_env.close()
        with pytest.raises(RuntimeError, match="closed"):
            closed_env.reset(seed=0)
        assert is_expert_successful(env)


@pytest.mark.parametrize("action", [[np.nan, 0], [0, np.inf], [0], [[0, 0]]])
def test_step_rejects_malformed_action(env, action):
    env.reset(seed=0)
    with pytest.raises(ValueError, match="linear"):
        env.step(action)


def test_step_before_reset_raises(env):
    with pytest.raises(ResetNeeded):
        env.step(np.zeros(2))


def test_unknown_render_mode_error_lists_valid_modes():
    with pytest.raises(ValueError, match="rgb_array"):
        DriveEnv("video")
