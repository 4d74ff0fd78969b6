"""The client of openpi's protocol, against servers of the test's own."""

import ast
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from base_policies import flawed_reach, pack, run_server, serve_policy
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.policies.base import lerobot_server
from dagger_ros.policies.base.executor import BaseExecutor
from dagger_ros.policies.base.loading import create_base_policy
from dagger_ros.ros.base_check import diagnose_base_policy
from dagger_ros.sim.episodes import observe_simulation
from dagger_ros.sim.simulation import GymnasiumRobot
from toy_envs import Reach, reach_expert

CHUNK = {"actions": np.zeros((4, 2), np.float32)}
OBJECT_ARRAY = {b"__ndarray__": True, b"data": bytes(16), b"dtype": "|O", b"shape": [2]}
SHORT_ARRAY = {b"__ndarray__": True, b"data": bytes(8), b"dtype": "<f4", b"shape": [10**9, 2]}


def create_config(rate=0, **section):
    settings = {"env": "toy_envs:CameraReach", "expert": "a:b", "image_size": 8, "rate": rate}
    return loader.apply_overrides(settings, {"base_policy": section})


def create_base(**section):
    """Return the base policy, and a tick of an environment with a 24x32 camera."""
    config = create_config(**section)
    simulation = GymnasiumRobot(config)
    simulation.reset(0)
    return create_base_policy(config, simulation.spec), observe_simulation(simulation, "reach it")


def record_request(**section):
    requests = []
    with serve_policy(lambda request: requests.append(request) or CHUNK) as url:
        base, tick = create_base(url=url, **section)
        with closing(base):
            base.predict_chunk([tick], is_first=True)
    return requests[0], tick


def test_default_request_has_the_keys_of_an_export_and_full_size_images():
    request, tick = record_request()
    assert request.keys() == {"observation.state", "observation.images.eye", "prompt"}
    assert np.array_equal(request["observation.state"], tick.vector.astype(np.float32))
    assert np.array_equal(request["observation.images.eye"], tick.readings["eye"])
    assert (request["observation.images.eye"].shape, request["prompt"]) == ((24, 32, 3), "reach it")


def test_inputs_map_nested_keys():
    inputs = {"state": ["point", "point"], "images": {"cam_high": "eye"}, "text": "$task"}
    request, _ = record_request(inputs=inputs, channels_first=True)
    assert (request["state"].shape, request["text"]) == ((4,), "reach it")
    assert request["images"]["cam_high"].shape == (3, 24, 32)
    with pytest.raises(DaggerError, match=r"'wrist'; expected one of \[point, eye, \$task\]"):
        create_base(url="ws://127.0.0.1:1", inputs={"image": "wrist"})


def test_served_base_trains_as_the_callable_does():
    def answer_request(request):
        goal, point = request["observation.state"].reshape(2, 2)
        return {"actions": flawed_reach({"goal": goal, "point": point})[None], "timing": {"ms": 1}}

    with serve_policy(answer_request) as url:
        result = dagger_ros.train(Reach, reach_expert, base_policy=url, labels=110)
        with closing(result.policy.base):
            assert dagger_ros.evaluate(result.policy, Reach, episodes=20).success_rate >= 0.8


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"actions": np.zeros((4, 3))}, r"shape \(4, 3\); expected \(2,\)"),
        ({"actions": np.zeros((0, 2))}, r"shape \(0, 2\)"),
        ({"actions": np.array([[0, 0], [0, np.nan]])}, "not finite"),
        ({"actions": np.array([1e300, 0])}, "not finite"),
        ({"actions": np.zeros((1001, 2))}, "over the limit of 1,000"),
        ({"actions": [[0, 0], [0]]}, "not an array"),
        ({"actions": "left"}, "expected an array of numbers"),
        ({"action": np.zeros(2)}, "base_policy.actions_key is 'actions'"),
        ({"actions": OBJECT_ARRAY}, "dtype object"),
        ({"actions": SHORT_ARRAY}, "invalid message"),
        pytest.param(bytes(17_000_000), "over the limit of 16,000,000 bytes", id="oversized"),
        (b"\x80\x04\x95 not msgpack", "invalid message"),
        (pack([1, 2]), "not a mapping"),
        ("Traceback:\n  ...\nKeyError: 'state'\n", "reported an error: \"KeyError: 'state'\""),
    ],
)
def test_invalid_reply_is_refused_and_the_next_request_succeeds(reply, message):
    replies = iter([reply, CHUNK])
    with serve_policy(lambda _: next(replies)) as url:
        base, tick = create_base(url=url, steps=3)
        with closing(base):
            with pytest.raises(DaggerError, match=message):
                base.predict_chunk([tick], is_first=True)
            assert base.predict_chunk([tick], is_first=True).shape == (3, 2)


def test_silent_server_times_out():
    with serve_policy(lambda _: None) as url:
        base, tick = create_base(url=url)
        base.connect()
        base.timeout = 0.05
        with pytest.raises(DaggerError, match=r"did not answer within 0\.05 s"):
            base.predict_chunk([tick], is_first=True)


def test_doctor_names_each_problem():
    def diagnose(url, rate=0):
        return diagnose_base_policy(create_config(rate, url=url), create_base_policy)

    with socket.socket() as unused_port:
        unused_port.bind(("127.0.0.1", 0))
        assert "is unreachable" in diagnose(f"ws://127.0.0.1:{unused_port.getsockname()[1]}")[0]
    with serve_policy(lambda _: {"actions": np.zeros(7)}) as url:
        assert "shape (7,)" in diagnose(url)[0]
    with serve_policy(lambda _: {"actions": np.zeros(2)}) as url:
        assert diagnose(url) == []
        assert "too slow" in diagnose(url, rate=10_000)[0]


def test_bundled_server_receives_a_history_that_restarts_at_a_hand_back():
    histories = []

    def predict_chunk(request):
        window = [*request.get(lerobot_server.HISTORY_KEY, []), request]
        histories.append([int(frame["observation.state"][0]) for frame in window])
        return np.zeros((1, 2))

    with run_server(lerobot_server.create_server(predict_chunk, 2, "127.0.0.1", 0)) as url:
        base, tick = create_base(url=url)
        executor = BaseExecutor(base)
        with closing(base):
            for index, cursor in enumerate([0, 1, 2, 258, 259]):
                executor.select_action(tick._replace(vector=np.full(2, index), cursor=cursor))
        with pytest.raises(InvalidStatus), connect(url, origin="http://localhost", proxy=None):
            pass
    assert histories == [[0], [0, 1], [1, 2], [3], [3, 4]]


def test_bundled_server_runs_without_this_package_on_older_python():
    source = Path(lerobot_server.__file__).read_text()
    tree = ast.parse(source, feature_version=(3, 10))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not any("dagger_ros" in ast.unparse(node) for node in imports)
