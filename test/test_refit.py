"""Retraining a run in place under other training choices and other sensors."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from sensor_envs import SensorReach, compute_level

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import Scan
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.core.step import IMPORTED, Row
from dagger_ros.data import columns, layout, view_steps
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.learning import model_commands
from dagger_ros.learning.learner import Learner
from dagger_ros.ros.graph import describe_graph
from support import (
    ROOT,
    assert_clear_error,
    create_step,
    invoke_cli,
    invoke_cli_json,
    read_directory,
    write_toy_config,
)

FORMAT_1_RUNS = ROOT / "test" / "fixtures" / "format1" / "runs"
LEARNER = {"updates": 1, "camera_effort": 1, "hidden": [4], "members": 1, "batch": 8}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("refit")
    settings = {"labels": 20, "round_labels": 10, "round_growth": 0, "learner": LEARNER}
    config = write_toy_config(
        directory, env="sensor_envs:SensorReach", trials=2, episode_steps=8, **settings
    )
    invoke_cli_json("train", config, "--run", directory / "run", "image_size=12")
    return directory


@pytest.fixture
def config(template):
    return template / "toy.yaml"


@pytest.fixture
def run(template, tmp_path):
    return shutil.copytree(template / "run", tmp_path / "run")


def read_recordings(run):
    return read_directory(run / layout.DATASET) | read_directory(run / layout.MODELS)


def assert_images_show_the_point(run):
    """Compare each step's pixels with its vector, which must hold only the point."""
    steps = dagger_ros.read_steps(run)
    pixels = np.concatenate(list(columns.iterate_pixel_views(steps)))
    expected = compute_level(columns.to_matrix(steps, "observation")[:, :1])
    assert np.abs(pixels - expected).max() < 5


def test_refit_erases_nothing_and_every_command_uses_the_new_view(run, config):
    recordings = read_recordings(run)
    choices = ["image_size=24", "observations=[point,front]", "learner.history=2"]
    summary = invoke_cli_json("fit", run, *choices)
    assert (summary["best_model"], summary["superseded_models"]) == (3, [1, 2])
    assert (summary["observations"], summary["steps_left_out"]) == (["point", "front"], 0)
    assert recordings.items() <= read_recordings(run).items()
    assert_images_show_the_point(run)

    # The config states none of these choices, so resuming keeps them.
    assert invoke_cli_json("train", config, "--run", run, "labels=30")["rounds"] == 4
    policy = dagger_ros.load_policy(run)
    assert (policy.spec.cameras[0].shape, policy.design.history) == ((16, 24, 3), 2)
    assert Run(run).read_rounds()[-1].parent == 3
    assert_images_show_the_point(run)
    for model in (2, 4):
        assert invoke_cli_json("eval", run, "--episodes", 1, "--model", model)["model"] == model
    assert "mean_return" in invoke_cli_json("report", run, "--episodes", 1)
    with pytest.raises(DaggerError, match="no earlier model"):
        model_commands.roll_back(Run(run).read_rounds(), 3)

    # Going back continues from the earlier model, and derives the goal of the newer steps.
    invoke_cli_json("fit", run, "image_size=12", "observations=[]", "learner.history=1")
    last_round = Run(run).read_rounds()[-1]
    assert (last_round.view, last_round.parent) == (0, 2)
    assert view_steps.compute_complete_mask(dagger_ros.read_steps(run)).all()


def test_train_with_changed_choices_retrains_before_it_collects(run, config):
    step_count = Run(run).read_progress().steps
    result = invoke_cli("train", config, "--run", run, "labels=30", "image_size=16")
    assert "with image_size=16" in result.stdout
    assert set(Run(run).read_steps()["model"].to_pylist()[step_count + 1 :]) == {3}


def test_launch_inherits_the_choices_and_deploy_adopts_those_of_the_model(run, config):
    def describe(run_directory, *overrides):
        description = describe_graph(str(config), run_directory, list(overrides))
        description.domain_lock.close()
        return " ".join(description.arguments), description.refit_arguments

    arguments, refit_arguments = describe(run)
    assert "image_size=12" in arguments
    assert not refit_arguments
    assert "learner.chunk=2" in describe(run, "learner.chunk=2")[1]
    assert "image_size=12" in describe(None, f"model={Run(run).get_best_model_path()}")[0]


def test_gained_camera_leaves_older_steps_out_until_it_is_dropped(run, config):
    step_count = Run(run).read_progress().steps
    cameras = "env_args.cameras=[front,wrist]"
    files = read_directory(run)
    assert_clear_error(invoke_cli("fit", run, cameras), "nothing is left to train on", "'wrist'")
    assert read_directory(run) == files

    result = invoke_cli("train", config, "--run", run, "labels=30", cameras)
    assert f"{step_count} of {step_count} steps lack the sensor 'wrist'" in result.stdout
    assert dagger_ros.load_policy(run).spec.observation_names == ["goal", "point", "front", "wrist"]
    assert Run(run).read_steps()["model"].to_pylist()[-1] is None
    assert invoke_cli_json("fit", run, "learner.updates=2")["steps_left_out"] == step_count + 1
    assert invoke_cli_json("fit", run, "env_args.cameras=[]")["steps_left_out"] == 0
    assert not dagger_ros.load_policy(run).spec.cameras


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "no untrained steps"),
        (["observations=[rear]"], "the sensors are [goal, point, front]"),
        (["learner.kind=ftrl"], "ftrl"),
        (["env_args.size=3", "env_args.cameras=[]"], "'goal' has 2 values"),
        (["env_args.size=2"], "the run was made with env_args"),
    ],
)
def test_refused_refit_changes_no_file(run, overrides, message):
    files = read_directory(run)
    assert_clear_error(invoke_cli("fit", run, *overrides), message)
    assert read_directory(run) == files


@pytest.mark.parametrize("stage", ["training", "after the round"])
def test_interrupted_refit_keeps_the_choices_and_the_best_model(run, monkeypatch, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    spec, best_path = Run(run).spec, Run(run).get_best_model_path()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if stage == "training":
            patch.setattr(Learner, "fit", interrupt)
        dagger_ros.fit(run, image_size=16, on_round=interrupt)
    assert (Run(run).spec, Run(run).get_best_model_path()) == (spec, best_path)
    assert Run(run).load_config().image_size == 12
    assert dagger_ros.fit(run, image_size=16).policy.spec.image_size == 16


def test_damaged_cache_is_derived_again(run):
    dagger_ros.fit(run, image_size=16, observations=["point", "front"])
    for path in (run / layout.CACHE).glob("*/*"):
        path.write_bytes(b"\1" * 100 + path.read_bytes()[100:])
    assert_images_show_the_point(run)


def test_format_1_images_can_shrink_but_not_grow(tmp_path):
    run = shutil.copytree(FORMAT_1_RUNS / "camera", tmp_path / "camera")
    steps, image_size = Run(run).read_steps(), Run(run).spec.image_size
    with pytest.raises(DaggerError, match=f"{len(steps)} of {len(steps)} steps lack the original"):
        dagger_ros.fit(run, image_size=image_size + 4)
    assert Run(run).format == 1
    assert dagger_ros.fit(run, image_size=8, learner=LEARNER).policy.spec.image_size == 8
    assert Run(run).read_recorded_steps()[0][1].equals(steps)


def load_base_config(**overrides):
    return loader.load_config("turtlebot", {"robot.observations.scan": {"rays": 4}} | overrides)


def test_real_robot_changes_its_sector_count_but_not_its_meaning(tmp_path):
    config = load_base_config(observations=["scan"])
    spec = create_config_spec(config)
    ranges = np.arange(1, 13, dtype=np.float32) / 10
    readings = {"scan": Scan(ranges, 0.01, 3.5, 0, 0, 0)}
    encoder = OriginalsEncoder(spec)
    with open_dataset_writer(tmp_path, config, spec) as dataset:
        for index in range(3):
            originals = encoder.encode_readings(readings, 0)
            dataset.append(Row(ranges[::3], create_step(index), originals=originals))
    for rays in (6, 2):
        dagger_ros.fit(tmp_path, learner=LEARNER, **{"robot.observations.scan.rays": rays})
        observations = columns.to_matrix(dagger_ros.read_steps(tmp_path), "observation")
        assert (observations == ranges[:: 12 // rays]).all()
    with pytest.raises(DaggerError, match="its rate is"):
        dagger_ros.fit(tmp_path, rate=7)
    dagger_ros.fit(tmp_path, learner={"history": 2}, **{"robot.observations.speed": None})
    assert not Run(tmp_path).spec.unobserved_parts


def test_scan_keeps_its_encoding_after_it_is_dropped_and_bound_again(tmp_path):
    without_scan = {"robot.observations.scan": None}
    for index, overrides in enumerate([{}, without_scan, {}]):
        config = load_base_config(**overrides)
        spec = create_config_spec(config)
        with open_dataset_writer(tmp_path, config, spec) as dataset:
            dataset.append(Row(np.ones(spec.size), create_step(index)))
        assert Run(tmp_path).spec == spec
    complete_mask = view_steps.compute_complete_mask(dagger_ros.read_steps(tmp_path))
    assert complete_mask.tolist() == [True, False, True]


def test_run_from_a_dataset_is_fitted_and_evaluated_on_a_named_environment(tmp_path):
    config = loader.apply_overrides({"spec_from_dataset": True, "learner": LEARNER}, {})
    action = ActionSpec(names=("motor_0", "motor_1"), shape=(2,), low=(0, -1), high=(0.5, 0))
    parts = [ObservationPart(path=(name,), shape=(2,)) for name in ("point", "goal")]
    with open_dataset_writer(
        tmp_path, config, Spec(parts=parts, action=action, rate=30)
    ) as dataset:
        for index in range(5):
            dataset.append(Row(np.arange(4) * index, create_step(index, robot=IMPORTED)))
    assert invoke_cli_json("fit", tmp_path)["best_model"] == 1
    assert_clear_error(invoke_cli("eval", tmp_path), "env=ID")
    assert invoke_cli_json("eval", tmp_path, "env=toy_envs:Reach", "--episodes", 1)["model"] == 1
    policy = dagger_ros.fit(tmp_path, observations=["goal"]).policy
    assert dagger_ros.evaluate(policy, SensorReach, episodes=1).steps
    unnamed_env = gym.wrappers.FlattenObservation(SensorReach(cameras=()))
    with pytest.raises(DaggerError, match="reads 'goal' of shape"):
        dagger_ros.evaluate(policy, unnamed_env, episodes=1)
