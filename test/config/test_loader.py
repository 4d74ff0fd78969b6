import pytest

from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError

CLEAN_YAML = "env: CartPole-v1\nexpert: a:b\nlabels: 1000\nlearner:\n  learning_rate: 0.001\n"


def load_text(tmp_path, text, *overrides):
    path = tmp_path / "my config é.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return loader.load_config(path, loader.parse_overrides(overrides))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_YAML.replace("\n", "\r\n"),
        CLEAN_YAML.encode("utf-8-sig"),
        CLEAN_YAML.encode("utf-16"),
        CLEAN_YAML.replace("0.001", "1e-3").replace("1000", "1e3"),
        CLEAN_YAML.replace("1000", "1_000"),
        CLEAN_YAML.replace("learner:\n  ", "learner."),
        f"---\n# café\n{CLEAN_YAML}\nenv_args:\n",
    ],
)
def test_equivalent_encodings_and_notations_load_the_same_config(tmp_path, text):
    assert load_text(tmp_path, text) == load_text(tmp_path, CLEAN_YAML)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (CLEAN_YAML + "lables: 5", [], "unknown key 'lables' .did you mean 'labels'"),
        (CLEAN_YAML, ["learner.updtes=5"], "'learner.updtes' .did you mean 'learner.updates'"),
        (CLEAN_YAML + "batch: 5", [], "did you mean 'learner.batch'"),
        (CLEAN_YAML + "labels: 5", [], "line 6.*duplicate key"),
        (CLEAN_YAML + "\tseed: 1", [], "line 6"),
        (CLEAN_YAML, ["labels=0"], "labels is 0"),
        (CLEAN_YAML, ["labels=1,000"], "labels is '1,000'"),
        (CLEAN_YAML, ["labels=true"], "labels is True"),
        (CLEAN_YAML, ["method=dager"], "'dagger'"),
        (CLEAN_YAML, ["labels"], "key=value"),
        (CLEAN_YAML, ["method=bc", "beta=linear"], "bc fixes beta"),
        (CLEAN_YAML, ["label_share=.nan"], "label_share"),
        ("labels: 5", [], "'env' is missing"),
        ("", [], "key: value"),
        ("env: !!python/object/apply:os.getpid []", [], "line 1"),
        ("# caf\xe9\n".encode("latin-1") + CLEAN_YAML.encode(), [], "UTF-8"),
        (CLEAN_YAML + "env_args: &a {b: [*a, *a]}", [], "limit"),
        pytest.param("#" * 200_000, [], "limit", id="huge"),
    ],
)
def test_invalid_config_raises_error_naming_the_cause(tmp_path, text, overrides, message):
    with pytest.raises(DaggerError, match=message):
        load_text(tmp_path, text, *overrides)


def test_missing_file_error_lists_bundled_names():
    with pytest.raises(DaggerError, match=r"drive, drive-camera, drive-room, .*pick"):
        loader.load_config("drvie")


def test_dotted_override_keeps_other_keys_of_the_section(tmp_path):
    learner = load_text(tmp_path, CLEAN_YAML, "learner.hidden=[8, 8]").learner
    assert (learner.hidden, learner.learning_rate) == ([8, 8], 0.001)


def test_method_override_replaces_previous_preset(tmp_path):
    bc_config = load_text(tmp_path, CLEAN_YAML + "beta: linear", "method=bc")
    assert bc_config.beta == "always"
    assert load_text(tmp_path, loader.dump_config(bc_config), "method=dagger") == load_text(
        tmp_path, CLEAN_YAML
    )


def test_dump_config_round_trips(tmp_path):
    config = load_text(
        tmp_path, CLEAN_YAML, "env_args={a: '1e3', b: 'on', c: [1, null], d.e: 1e-9}"
    )
    assert load_text(tmp_path, loader.dump_config(config)) == config


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    env: e\n    expert: x\n    learner: {learning_rate: 1e-3}\n",
        "my_node:\n  ros__parameters: {env: e, expert: x, learner.learning_rate: 1e-3, run: r}\n",
        "joy_node:\n  ros__parameters: {deadzone: 0.1}\n"
        "dagger:\n  robot:\n    ros__parameters: {env: e, expert: x, use_sim_time: true}\n"
        "  trainer:\n    ros__parameters: {env: e, learner: {learning_rate: 1e-3}}\n",
        "/**:\n  ros__parameters: {config: drive, env: e, expert: x, learner.learning_rate: 1e-3}",
    ],
)
def test_ros_parameter_file_loads_as_config(tmp_path, monkeypatch, text):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mon été.yaml").write_text("\ufeff" + text.replace("\n", "\r\n"), "utf-8")
    config = loader.load_config("~/mon été.yaml")
    assert (config.env, config.expert, config.learner.learning_rate) == ("e", "x", 0.001)
    assert loader.read_ros_options("~/mon été.yaml").get("use_sim_time", False) == (
        "sim_time" in text
    )


def test_conflicting_node_parameters_raise(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "robot:\n ros__parameters: {seed: 1}\npolicy:\n ros__parameters: {seed: 2}"
    )
    with pytest.raises(DaggerError, match="/policy contradicts"):
        loader.load_config(tmp_path / "a.yaml")


def test_wake_early_error_names_the_upgrade_step():
    with pytest.raises(DaggerError, match=r"'wake_early' was removed.*delete it"):
        loader.apply_overrides({"env": "e", "expert": "x"}, {"wake_early": 0})


@pytest.mark.parametrize(
    ("settings", "mode", "has_operator", "is_deployment"),
    [
        ({"expert": "x"}, "train", False, False),
        ({"expert": "joystick"}, "teleoperate", True, False),
        ({"expert": {"operator": {"script": "x"}}}, "teleoperate", True, False),
        ({"expert": "x", "model": "m"}, "deploy", False, True),
        ({"expert": "joystick", "model": "m"}, "supervised_deploy", True, True),
    ],
)
def test_run_mode_follows_from_the_settings(settings, mode, has_operator, is_deployment):
    actual = loader.apply_overrides({"env": "e", "expert": "x"}, settings).mode
    assert actual == mode
    assert (actual.has_operator, actual.is_deployment) == (has_operator, is_deployment)
