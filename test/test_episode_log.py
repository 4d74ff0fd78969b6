import pytest

from dagger_ros.config import loader
from dagger_ros.report.episode_log import EpisodeLog
from support import create_step


def create_log(robot_name="", **overrides):
    lines = []
    return EpisodeLog(loader.load_config("drive", overrides), robot_name, lines.append), lines


@pytest.mark.parametrize(
    ("last_step", "expected"),
    [
        ({"ending": "terminated", "success": True}, "success"),
        ({"ending": "terminated", "success": False}, "failure"),
        ({"ending": "truncated", "success": False}, "failure"),
        ({"ending": "cut", "success": False}, "interrupted"),
        ({"ending": "truncated"}, "time limit"),
        ({"ending": "terminated"}, "ended"),
        ({"ending": "cut", "hides": (0, 4)}, "discarded"),
    ],
)
def test_episode_line_gives_the_number_outcome_and_drivers(last_step, expected):
    log, lines = create_log(expert="joystick")
    for index, driver in enumerate(["policy", "expert", "policy"]):
        log.record_step(create_step(index, episode=7, driver=driver, model=2), 0)
    log.record_step(create_step(3, episode=7, driver="hold", **last_step), 0)
    assert lines == [f"episode 7: {expected}, 4 steps (model 2 drove 2, the operator drove 1)"]


def test_backlog_is_reported_until_the_trainer_catches_up():
    log, lines = create_log()
    for index, (trained_round_count, model) in enumerate([(1, 1), (1, 1), (3, 3), (3, 3)]):
        step = create_step(
            index, episode=index, round=3, driver="policy", model=model, ending="terminated"
        )
        log.record_step(step, trained_round_count)
    assert lines == [
        "the trainer is 2 rounds behind; model 1 drives meanwhile",
        "episode 0: ended, 1 step (model 1 drove 1); the trainer is 2 rounds behind",
        "episode 1: ended, 1 step (model 1 drove 1); the trainer is 2 rounds behind",
        "the trainer has caught up; model 3 drives",
        "episode 2: ended, 1 step (model 3 drove 1)",
        "episode 3: ended, 1 step (model 3 drove 1)",
    ]


def test_annotations_between_episodes_refer_to_the_last_episode():
    log, lines = create_log("a", expert="operator")
    log.record_step(create_step(0, ending="terminated", success=True), 0)
    log.record_step(create_step(1, episode=1, driver="hold", ending="cut", hides=(0, 1)), 0)
    log.record_step(create_step(2, episode=2, driver="hold", ending="cut", hides=(0, 3)), 0)
    assert lines == [
        "[a] episode 0: success, 1 step (the simulated operator drove 1)",
        "[a] undid the last intervention",
        "[a] episode 0: discarded",
    ]


def test_deployment_reports_no_backlog():
    log, lines = create_log(model="model.onnx")
    log.record_step(create_step(0, round=2, driver="policy", model=5, ending="truncated"), 0)
    assert lines == ["episode 0: time limit, 1 step (model 5 drove 1)"]
