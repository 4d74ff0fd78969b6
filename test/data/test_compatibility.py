"""Resuming a run, or loading its model, under a config whose meaning differs."""

import shutil

import gymnasium as gym
import numpy as np
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import RAW_ENCODING
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.rollout.refit import fit_stored_steps
from support import QUICK_SETTINGS, ROOT, read_directory, read_step_rows
from toy_envs import Reach, reach_expert

FIXTURES = ROOT / "test" / "fixtures" / "format1"
CHANGES_OF_MEANING = {
    "rate": 40,
    "robot.observations.joints.joints": ["lift", "pan", "wrist", "finger"],
    "robot.actions.arm": {"control": "position", "max_change": 1},
    "robot.actions.gripper.switch": [0.04, 0],
}
ALL_DIFFERENCES = r"holds \[pan.position, lift.*is relative.*switch values.*20 Hz.*40 Hz"


def load_arm_config(overrides=None):
    return loader.load_config(FIXTURES / "arm.yaml", overrides)


def resume_run(run, config):
    with open_dataset_writer(run, config, create_config_spec(config)):
        pass


@pytest.fixture
def arm_run(tmp_path):
    return shutil.copytree(FIXTURES / "runs" / "arm", tmp_path / "arm")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_resuming_with_another_meaning_is_refused_and_changes_nothing(arm_run, is_upgraded):
    if is_upgraded:
        resume_run(arm_run, load_arm_config())
    files_before = read_directory(arm_run)
    with pytest.raises(DaggerError, match=f"seed=0, not 1.*{ALL_DIFFERENCES}"):
        resume_run(arm_run, load_arm_config(CHANGES_OF_MEANING | {"seed": 1}))
    with pytest.raises(DaggerError, match=ALL_DIFFERENCES):
        fit_stored_steps(Run(arm_run), Run(arm_run).load_config(CHANGES_OF_MEANING), on_round=print)
    assert read_directory(arm_run) == files_before


def test_resuming_with_tighter_limits_keeps_the_stored_spec(arm_run):
    stored_spec = Run(arm_run).spec
    assert stored_spec.action.controls == ("relative",) * 3 + ("switch",)
    assert stored_spec.encoding == RAW_ENCODING
    resume_run(arm_run, load_arm_config({"robot.actions.arm.high": 0.04}))
    assert Run(arm_run).load_config().robot.actions["arm"].high == [0.04]
    resume_run(arm_run, load_arm_config())
    assert Run(arm_run).spec == stored_spec
    with pytest.raises(DaggerError, match="wider"):
        resume_run(arm_run, load_arm_config({"robot.actions.arm.high": 0.06}))


def test_format_1_model_in_its_run_has_the_meaning_of_the_run(arm_run):
    model_spec = dagger_ros.load_policy(Run(arm_run).get_best_model_path()).spec
    create_config_spec(load_arm_config()).require_compatible(model_spec, source_name="the model")
    changed_spec = create_config_spec(load_arm_config(CHANGES_OF_MEANING))
    with pytest.raises(DaggerError, match=ALL_DIFFERENCES):
        changed_spec.require_compatible(model_spec, source_name="the model")


def test_bare_format_1_model_is_checked_on_what_it_holds(arm_run, tmp_path):
    reordered_config = load_arm_config({"robot.actions.arm.joints": ["lift", "pan", "wrist"]})
    for path in (
        shutil.copy(Run(arm_run).get_best_model_path(), tmp_path),
        FIXTURES / "onnx" / "arm.onnx",
    ):
        model_spec = dagger_ros.load_policy(path).spec
        assert model_spec.encoding == RAW_ENCODING
        create_config_spec(load_arm_config()).require_compatible(
            model_spec, source_name="the model"
        )
        with pytest.raises(DaggerError, match=r"action values are \[arm.pan, arm.lift"):
            create_config_spec(reordered_config).require_compatible(
                model_spec, source_name="the model"
            )


def test_simulation_resumes_under_tighter_limits_and_another_rate(tmp_path):
    def train(limit, **settings):
        env = Reach()
        env.action_space = gym.spaces.Box(-limit, limit, (2,), np.float32)
        return dagger_ros.train(env, reach_expert, run=tmp_path, **QUICK_SETTINGS, **settings)

    train(1.0, labels=40)
    old_steps = read_step_rows(tmp_path)
    assert train(0.5, labels=80, rate=50).labels == 80
    steps = read_step_rows(tmp_path)
    assert steps[: len(old_steps)] == old_steps
    assert np.abs([step["action"] for step in steps[len(old_steps) :]]).max() == 0.5


class FourFrames(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (4, 8, 8), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        levels = np.array([10, 20, 30, 40], np.uint8)
        self.stack = np.broadcast_to(levels[:, None, None], (4, 8, 8))
        return self.stack, {}

    def step(self, action):
        return self.stack, 0.0, True, False, {}


def label_last_frame(stack):
    return [stack[3, 0, 0] / 100]


def test_four_frames_reach_the_expert_and_a_raw_run_keeps_three(tmp_path, monkeypatch):
    def train(run, labels):
        learner = {"updates": 1, "camera_effort": 1, "hidden": [4], "history": 2}
        settings = {"labels": labels, "round_labels": 4, "learner": learner}
        return dagger_ros.train(FourFrames, label_last_frame, run=tmp_path / run, **settings)

    train("current", 4)
    step = read_step_rows(tmp_path / "current")[0]
    assert (set(step["pixels"]), step["label"]) == ({10, 20, 30, 40}, [pytest.approx(0.4)])

    with monkeypatch.context() as patch:
        patch.setattr("dagger_ros.core.camera.Camera.create_fourth_channel", lambda _: None)
        train("raw", 4)
    policy = train("raw", 12).policy
    assert all(set(step["pixels"]) == {10, 20, 30} for step in read_step_rows(tmp_path / "raw"))
    assert dagger_ros.evaluate(policy, FourFrames, episodes=1).steps == 1
