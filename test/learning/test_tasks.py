"""One policy for several tasks."""

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from dataset_files import write_aloha
from hypothesis import given
from hypothesis import strategies as st
from task_envs import FixedTaskReach, TaskReach, task_expert

import dagger_ros
from dagger_ros.core import tasks
from dagger_ros.core.step import IMPORTED, Tick
from dagger_ros.data.task_vocabulary import TaskVocabulary
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.model_slot import ModelSlot
from dagger_ros.ros import codecs
from support import QUICK_SETTINGS, SPEC, create_network, invoke_cli_json, read_step_rows
from toy_envs import Reach, reach_expert

OBSERVATION = {"point": np.zeros(2), "goal": np.array([0.6, 0.6])}


@pytest.fixture(scope="module")
def policy():
    learner = {"history": 2, "hidden": [32, 32], "updates": 20}
    return dagger_ros.train(TaskReach, task_expert, labels=300, learner=learner).policy


def test_policy_performs_each_task_from_the_same_observation(policy):
    assert set(policy.tasks) == {"reach", "mirror"}
    assert (policy(OBSERVATION, task="reach") > 0.5).all()
    assert (policy(OBSERVATION, task=" mirror\n") < -0.5).all()
    for task in ("", *policy.tasks):
        assert dagger_ros.evaluate(policy, TaskReach, episodes=10, task=task).success_rate >= 0.8


def test_unknown_or_missing_task_is_an_error_that_lists_the_tasks(policy):
    with pytest.raises(dagger_ros.DaggerError, match=r"has 2 tasks.*'mirror'"):
        policy(OBSERVATION)
    with pytest.raises(
        dagger_ros.DaggerError, match=r"not trained on the task 'flip x/y'.*'reach'"
    ):
        dagger_ros.evaluate(policy, TaskReach, task="flip x/y")
    with pytest.raises(dagger_ros.DaggerError, match="the environment began 'reach'"):
        dagger_ros.evaluate(policy, FixedTaskReach, task="mirror")


def test_onnx_takes_the_task_by_text_and_by_index(policy, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_export.encode_onnx(policy))
    exported = dagger_ros.load_policy(path)
    vector = np.array([0.1, 0.0, 0.2, 0.1], np.float32)
    feed = {"observation": np.tile(vector, (2, 2)), "task": np.array([[0], [1]])}
    (actions,) = onnxruntime.InferenceSession(path).run(["action"], feed)
    for task, action in zip(exported.tasks, actions, strict=True):
        expected = policy.propose(vector, task=task).action
        assert exported.propose(vector, task=task).action == pytest.approx(expected, abs=1e-4)
        assert action == pytest.approx(expected.clip(-1, 1), abs=1e-4)


@pytest.mark.parametrize("kind", ["network", "ftrl", "chunked"])
def test_resumed_run_demonstrates_a_new_task_and_then_learns_it(tmp_path, kind):
    learner = {"kind": kind, "hidden": [16, 16], "updates": 10, "epochs": 1, "chunk": 1}
    settings = QUICK_SETTINGS | {
        "learner": learner,
        "run": tmp_path,
        "judge": "always",
        "trials": 2,
    }
    for index, task in enumerate(["reach", "mirror", "flip x/y"], 1):
        result = dagger_ros.train(TaskReach, task_expert, task=task, labels=50 * index, **settings)
        assert result.policy.tasks[index - 1 :] == (task,)
        first_row = next(row for row in read_step_rows(tmp_path) if row["task"] == task)
        assert (first_row["driver"], first_row["model"]) == ("expert", None)
    # The second task adds the input, and the third fits it.
    assert [row.parent for row in result.rounds].count(0) == 2


def test_naming_a_single_task_does_not_change_the_policy():
    unnamed, named = (
        dagger_ros.train(Reach, reach_expert, labels=80, task=task, **QUICK_SETTINGS).policy
        for task in ("", "reach")
    )
    assert (unnamed.tasks, named.tasks) == ((), ("reach",))
    assert named(OBSERVATION).tolist() == unnamed(OBSERVATION, task="any text").tolist()
    with pytest.raises(dagger_ros.DaggerError, match="not trained on the task 'mirror'"):
        named(OBSERVATION, task="mirror")


def test_imported_tasks_are_learnt_unless_task_input_is_false(tmp_path):
    source, run = tmp_path / "source", tmp_path / "run"
    source.mkdir()
    for index, task in enumerate(["open the drawer", "close  the drawer\n"]):
        write_aloha(source / f"episode_{index}.hdf5", index, task=task)
    invoke_cli_json("import", source, "--run", run, "image_size=16")
    policy = dagger_ros.fit(run, learner={"updates": 1}).policy
    assert policy.tasks == ("open the drawer", "close the drawer")
    assert dagger_ros.fit(run, learner={"task_input": False}).policy.tasks == ()


@pytest.mark.parametrize(
    ("steps", "expected_tasks", "expected_ids"),
    [
        ([("a", IMPORTED), ("", "")], ["a"], [0, 0]),
        ([("", ""), ("a", IMPORTED), ("", "")], ["a"], [0, 0, 0]),
        ([("", ""), ("a", ""), (None, "")], ["", "a"], [0, 1, 0]),
        ([("a", ""), ("b", ""), ("", ""), ("a ", "")], ["a", "b", ""], [0, 1, 2, 0]),
    ],
)
def test_steps_without_a_text_belong_to_a_sole_task(steps, expected_tasks, expected_ids):
    vocabulary = TaskVocabulary()
    ids = vocabulary.assign_ids(pa.table(list(zip(*steps, strict=True)), ["task", "robot"]))
    assert (vocabulary.tasks, ids.tolist()) == (expected_tasks, expected_ids)


@given(st.text(st.characters(), max_size=20))
def test_task_text_selects_the_same_task_after_transport(text):
    model_tasks = ("another task with a long text", tasks.normalise_task(text))
    tick = codecs.decode_vector(codecs.VectorEncoder()(Tick(1, 2, np.ones(1), task=text)))
    assert tasks.find_task_index(model_tasks, tick.task) == 1


def test_model_slot_answers_a_task_once_a_swapped_model_has_it(tmp_path):
    slot = ModelSlot(SPEC, checkpoint.load_checkpoint)
    replies = []
    for version, model_tasks in enumerate([("a",), ("a", "b")], 1):
        path = tmp_path / f"{version}.safetensors"
        path.write_bytes(checkpoint.encode_checkpoint(create_network(tasks=model_tasks), version))
        slot.stage_model(path, version)
        assert slot.status.tasks == model_tasks
        replies.append(slot.answer_tick(Tick(version, version, np.ones(3), task="b")))
    assert replies[0] is None
    assert replies[1].proposal.model == 2
