"""Positions in the action are predicted as offsets from the observed positions."""

import numpy as np
import pytest
from gymnasium import spaces

import dagger_ros
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.policies.offsets import find_origins
from toy_envs import Reach, cartpole_expert, reach_expert


class PositionReach(Reach):
    """As Reach, but the action is the target position, and the task is far from the origin."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(-200, 200, (2,), np.float32)

    def reset(self, **options):
        super().reset(**options)
        self.point += self.np_random.uniform(-100, 100, 2)
        self.goal = self.np_random.uniform(-1, 1, 2)
        return self._observe(), {}

    def step(self, action):
        velocity = np.clip(10 * (action - self.point), -1, 1)
        self.goal -= 0.1 * velocity
        self.point += 0.1 * velocity
        self.steps += 1
        is_success = bool(np.linalg.norm(self.goal) < 0.15)
        return self._observe(), 0.0, is_success, self.steps >= 40, {"is_success": is_success}

    def _observe(self):
        return {"point": self.point.copy(), "goal": self.goal.copy()}


def position_expert(observation):
    return observation["point"] + 0.1 * np.clip(3 * observation["goal"], -1, 1)


def create_spec(controls, value_names=(), names=("arm.a", "arm.b")):
    meaning = {"units": ("", ""), "frames": ("", ""), "switches": (None, None)} if controls else {}
    action = ActionSpec(
        names=names, shape=(2,), low=(-9, -9), high=(9, 9), controls=controls, **meaning
    )
    return Spec(parts=(ObservationPart(shape=(3,), names=value_names),), action=action)


@pytest.mark.parametrize(
    ("controls", "value_names", "expected"),
    [
        ((), (), (2, None)),
        (("position", "position"), (), (2, None)),
        (("velocity", "velocity"), (), ()),
        (("position", "switch"), ("b.position", "a.position", "a.effort"), (1, None)),
    ],
)
def test_origins_follow_the_joint_names_and_otherwise_the_data(controls, value_names, expected):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(200, 3))
    labels = rng.normal(size=(200, 2))
    labels[:, 0] = observations[:, 2] + 0.1 * labels[:, 0]
    assert find_origins(create_spec(controls, value_names), observations, labels) == expected


@pytest.mark.parametrize(
    "settings", [{}, {"kind": "ftrl"}, {"history": 2, "chunk": 2, "modes": 2}], ids=str
)
def test_offsets_learn_small_motions_in_a_large_workspace(settings):
    learner = {"offsets": True, **settings}
    result = dagger_ros.train(PositionReach, position_expert, labels=150, learner=learner)
    assert result.policy.design.origins == (2, 3)
    assert dagger_ros.evaluate(result.policy, PositionReach, episodes=20).success_rate >= 0.9


@pytest.mark.parametrize(
    ("env", "expert", "message"),
    [
        ("CartPole-v1", cartpole_expert, "no action value is a position"),
        (Reach, reach_expert, "no observed value tracks the action"),
    ],
)
def test_offsets_without_an_observed_position_are_rejected(env, expert, message):
    with pytest.raises(dagger_ros.DaggerError, match=message):
        dagger_ros.train(env, expert, labels=60, learner={"offsets": True})


def test_gripper_is_predicted_as_an_absolute_position():
    value_names = ("a.position", "gripper.position", "a.effort")
    spec = create_spec(("position", "position"), value_names, names=("arm.a", "arm.gripper"))
    observations = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    assert find_origins(spec, observations, observations[:, :2]) == (0, None)
