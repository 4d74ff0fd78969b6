import hashlib

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from dagger_ros.experts.pick import expert
from dagger_ros.sim.pick import CUBE_SIZE, GOAL_RADIUS, PickEnv
from sim_helpers import (
    assert_rendering_has_no_side_effects,
    hash_episode_in_subprocess,
    repeat_action,
    run_expert,
)


@pytest.fixture(scope="module")
def env():
    with PickEnv() as env:
        yield env


def compute_checked_action(state):
    """Return the expert's action, after asserting that its gripper command is binary."""
    action = expert(state)
    assert abs(action[3]) == 1
    return action


def follow_expert(env, **options):
    return run_expert(env, compute_checked_action, **options)


def is_expert_successful(env):
    return follow_expert(env)[-1].info["is_success"]


def is_cube_lifted(observation):
    return observation["goal"][2] < -0.02


def hash_episode(env, seed, before_step=lambda: None):
    """Hash 35 noisy expert steps, after which the cube is usually grasped."""
    digest = hashlib.sha256()
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    for _ in range(35):
        before_step()
        env.step(expert(env.privileged_state()) + rng.normal(0, 0.05, 4))
        digest.update(env.privileged_state().tobytes())
    return digest.hexdigest()


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_env_passes_gymnasium_checker(env):
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.action_space.shape == (len(env.action_names),)


def test_expert_lifts_cube_and_places_it_on_goal(env):
    for seed in range(20):
        env.reset(seed=seed)
        observations, rewards, terminated, _, infos = zip(*follow_expert(env), strict=True)
        assert terminated[-1] and infos[-1]["is_success"]
        assert any(map(is_cube_lifted, observations))
        assert np.linalg.norm(observations[-1]["goal"]) < GOAL_RADIUS
        assert 1.5 < sum(rewards) <= 2


def test_expert_recovers_from_random_actions(env):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        env.reset(seed=seed)
        for _ in range(rng.integers(25)):
            env.step(expert(env.privileged_state()))
        for action in rng.uniform(env.action_space.low, env.action_space.high, (3, 4)):
            repeat_action(env, action, 4)
        assert is_expert_successful(env)


def test_expert_regrasps_dropped_cube(env):
    for seed in range(5):
        env.reset(seed=seed)
        follow_expert(env, stop_condition=is_cube_lifted)
        repeat_action(env, [0, 0, 0.15, -1], 5)
        assert repeat_action(env, [0, 0, 0, 1], 15).observation["goal"][2] == pytest.approx(
            0, abs=0.002
        )
        assert is_expert_successful(env)


def test_expert_recovers_from_missed_grasp(env):
    for seed in range(5):
        env.reset(seed=seed)
        assert repeat_action(env, [0, 0, -0.15, -1], 17).observation["gripper"][0] < 0.001
        assert is_expert_successful(env)


@pytest.mark.parametrize("velocity", [(0.1, 0, 0), (0, -0.1, 0), (0, 0, -0.1)])
def test_hand_moves_at_commanded_velocity(env, velocity):
    start = env.reset(seed=0)[0]["hand"]
    end = repeat_action(env, [*velocity, 0], 5).observation["hand"]
    assert (end - start) / 0.5 == pytest.approx(velocity, abs=0.002)


def test_hand_stops_at_workspace_limits(env):
    env.reset(seed=0)
    assert repeat_action(env, [1, 1, 1, 0], 40).observation["hand"] == pytest.approx(
        [0.7, 0.3, 0.25], abs=0.002
    )
    assert repeat_action(env, [-1, -1, 0, 0], 45).observation["hand"] == pytest.approx(
        [0.3, -0.3, 0.25], abs=0.002
    )


def test_zero_action_keeps_position_and_grasp_until_truncation(env):
    env.reset(seed=0)
    before = follow_expert(env, stop_condition=is_cube_lifted)[-1].observation
    after, _, *ending = repeat_action(env, [0, 0, 0, 0], env.time_limit)
    assert ending == [False, True, {"is_success": False}]
    assert after["hand"] == pytest.approx(before["hand"], abs=0.002)
    assert after["cube"] == pytest.approx(before["cube"], abs=0.005)


def test_success_requires_release_of_cube(env):
    env.reset(seed=0)
    follow_expert(
        env, stop_condition=lambda observation: np.linalg.norm(observation["goal"]) < GOAL_RADIUS
    )
    for _ in range(15):
        observation, _, terminated, *_ = env.step([*expert(env.privileged_state())[:3], -1])
        assert not terminated
    assert np.linalg.norm(observation["goal"]) < 0.005
    assert repeat_action(env, [0, 0, 0, 1], 5).info["is_success"]


def test_cube_falling_off_table_terminates_with_failure(env):
    env.reset(seed=0)
    follow_expert(env, stop_condition=is_cube_lifted)
    repeat_action(env, [0.15, 0.15, 0, -1], 40)
    observation, _, *ending = repeat_action(env, [0, 0, 0, 1], 40)
    assert ending == [True, False, {"is_success": False}]
    assert observation["goal"][2] > CUBE_SIZE


def test_episode_depends_only_on_seed_and_actions(env):
    hashes = [hash_episode(env, seed) for seed in range(8)]
    with PickEnv() as new_env:
        reversed_hashes = [hash_episode(new_env, seed) for seed in reversed(range(8))]
    assert hashes == reversed_hashes[::-1]
    assert len(set(hashes)) == len(hashes)


def test_rendering_returns_frames_without_changing_the_episode(env):
    assert_rendering_has_no_side_effects(env, hash_episode)


def test_subprocess_reproduces_episode_without_extra_output(env):
    output = hash_episode_in_subprocess(__file__, PickEnv)
    assert output == (hash_episode(env, 1) + "\n", "")
