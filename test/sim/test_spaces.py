from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.full_observation import extract_readings, restore_observation
from dagger_ros.core.spec import RAW_ENCODING, Spec
from dagger_ros.sim.spaces import create_env_spec

LEAF_SPACES = st.builds(
    spaces.Box,
    st.just(0),
    st.just(200),
    st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple),
    st.sampled_from([np.float32, np.float64, np.uint8]),
) | st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-2, 2))
LEAF_SPACES |= st.builds(spaces.MultiBinary, st.integers(1, 3))
LEAF_SPACES |= st.builds(spaces.MultiDiscrete, st.just([2, 5]), start=st.just([-1, 3]))
IMAGE_SHAPES = [(16, 20), (2, 16, 20), (4, 8, 12, 3), (2, 3, 8, 12), (2, 8, 12, 4), (1, 8, 12, 1)]
LEAF_SPACES |= st.sampled_from([spaces.Box(0, 255, shape, np.uint8) for shape in IMAGE_SHAPES])


def create_containers(children):
    dicts = st.one_of(
        st.dictionaries(keys, children, min_size=1, max_size=3)
        for keys in (st.text(min_size=1), st.integers(-1, 3))
    )
    return dicts.map(spaces.Dict) | st.lists(children, min_size=1, max_size=3).map(spaces.Tuple)


SPACES = st.recursive(LEAF_SPACES, create_containers, max_leaves=5)


def create_spec(observations=None, actions=None):
    env = gym.Env()
    env.observation_space = spaces.Box(0, 1, (2,)) if observations is None else observations
    env.action_space = spaces.Box(-np.inf, np.inf, (2,)) if actions is None else actions
    return create_env_spec(env, 64)


def restore_flattened(spec, observation):
    readings = extract_readings(spec, observation)
    return restore_observation(spec, spec.flatten(observation), readings)


@given(SPACES)
def test_unflatten_restores_the_observation_exactly(space):
    space.seed(0)
    spec = Spec.model_validate_json(create_spec(space).model_dump_json())
    observation = space.sample()
    restored = restore_flattened(spec, observation)
    assert data_equivalence(restored, observation, exact=True)


@pytest.mark.parametrize("label", [None, "left", [1], [1, np.nan], [[1, 2], [3]], {"a": 1}])
def test_invalid_label_raises(label):
    with pytest.raises(DaggerError, match="expected 2 finite"):
        create_spec().action.flatten(label)


@pytest.mark.parametrize("label", [-2, 2, 0.5])
def test_a_discrete_label_must_be_one_of_the_choices(label):
    with pytest.raises(DaggerError, match="from -1 to 1"):
        create_spec(actions=spaces.Discrete(3, start=-1)).action.flatten(label)


@pytest.mark.parametrize("observation", [[0, np.inf], [0, np.nan], [0], "text"])
def test_invalid_observation_raises(observation):
    with pytest.raises(DaggerError, match="observation"):
        create_spec().flatten(observation)


@pytest.mark.parametrize("shape", [(8, 12, 3), (3, 8, 12), (8, 12, 4), (4, 8, 12), (8, 12, 1)])
def test_uint8_box_is_a_camera_and_is_restored_in_its_layout(shape):
    spec = create_spec(spaces.Box(0, 255, shape, np.uint8))
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert (spec.size, spec.cameras[0].shape[:2]) == (0, (8, 12))
    assert np.array_equal(restore_flattened(spec, image), image)


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_four_stacked_frames_all_survive_resizing(channel_axis):
    frames = [np.full((84, 84), level, np.uint8) for level in (10, 20, 30, 40)]
    stack = np.stack(frames, channel_axis)
    spec = create_spec(spaces.Box(0, 255, stack.shape, np.uint8))
    pixels = spec.extract_pixels(stack)
    assert np.bincount(pixels)[[10, 20, 30, 40]].tolist() == [64 * 64] * 4
    assert np.array_equal(restore_flattened(spec, stack), stack)


def test_format_1_spec_of_four_channels_takes_a_prefix_of_the_pixels():
    image_space = spaces.Box(0, 255, (4, 8, 8), np.uint8, seed=0)
    space = spaces.Dict({"left": image_space, "right": image_space})
    spec, observation = create_spec(space), space.sample()
    pixels, raw_spec = spec.extract_pixels(observation), spec.with_encoding(RAW_ENCODING)
    assert [camera.shape for camera in raw_spec.cameras] == [(8, 8, 3)] * 2
    assert np.array_equal(pixels[: raw_spec.pixel_count], raw_spec.extract_pixels(observation))
    spec.require_compatible(raw_spec, source_name="the model")


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        ((400, 600), ["camera"]),
        ((2, 84, 84), ["camera.frame0", "camera.frame1"]),
        ((4, 96, 96, 3), [f"camera.frame{index}" for index in range(4)]),
        ((10, 10), []),
        ((40, 16, 16), []),
    ],
)
def test_grey_images_and_stacks_are_cameras_but_grids_are_vectors(shape, names):
    spec = create_spec(spaces.Box(0, 255, shape, np.uint8))
    assert [camera.name for camera in spec.cameras] == names
    assert all(max(camera.shape) == 64 for camera in spec.cameras)


def test_tuple_and_dict_with_equal_keys_are_incompatible():
    part = spaces.Discrete(2)
    stored = create_spec(spaces.Tuple([part]))
    with pytest.raises(DaggerError, match="nests tuples and dicts differently"):
        create_spec(spaces.Dict({0: part})).require_compatible(stored, source_name="the model")


@pytest.mark.parametrize("label", [[-2, 3], [0, 2], [1, 3], [0, 8], [0, 3.5]])
def test_multi_discrete_label_outside_its_choices_raises(label):
    action = create_spec(actions=spaces.MultiDiscrete([2, 5], start=[-1, 3])).action
    assert action.flatten([0, 7]).tolist() == [0, 7]
    with pytest.raises(DaggerError, match=r"from (-1 to 0|3 to 7) for action\[[01]\]"):
        action.flatten(label)


@pytest.mark.parametrize("size", [2, 200])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 3.5e38, 3.4e38])
def test_actions_and_observations_must_be_finite_in_float32(size, value):
    space = spaces.Box(-np.inf, np.inf, (size,))
    spec = create_spec(space, space)
    values = np.full(size, value)
    is_finite = value == 3.4e38
    assert spec.action.is_valid(values) == is_finite
    with nullcontext() if is_finite else pytest.raises(DaggerError, match="not finite"):
        spec.flatten(values)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Text(4), "Text"),
        (spaces.Tuple([spaces.Dict({3: spaces.Sequence(spaces.Discrete(2))})]), "'0.3'.*Sequence"),
        (spaces.OneOf([spaces.Discrete(2)]), "OneOf"),
        (spaces.Graph(spaces.Discrete(2), None), "Graph"),
        (spaces.Tuple([]), "empty Tuple"),
        (spaces.Tuple([spaces.Dict(), spaces.Discrete(2)]), "empty Dict"),
        (spaces.Dict({(1, 2): spaces.Discrete(2)}), "expected a string or an integer"),
        (spaces.Dict({1: spaces.Discrete(2), "1": spaces.Discrete(2)}), "equal as strings"),
        (spaces.Box(0, 255, (480, 640, 3)), "limits"),
        (spaces.Box(0, 255, (0, 0), np.uint8), "limits"),
        ("not a space", "type str"),
    ],
)
def test_unsupported_observation_space_is_named(space, message):
    with pytest.raises(DaggerError, match=message):
        create_spec(space)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Tuple([spaces.Discrete(2)]), "Tuple"),
        (spaces.Dict({"grip": spaces.Discrete(2)}), "Dict"),
        (spaces.Box(0, 3, (2,), np.int64), "Box of floats"),
        (spaces.Discrete(10**12), "limits are 1 and 4096"),
        (spaces.MultiDiscrete([2, 4000]), "8,000 network outputs"),
        (spaces.Discrete(2, start=2**24), "must lie within"),
    ],
)
def test_unsupported_action_space_is_named(space, message):
    with pytest.raises(DaggerError, match=message):
        create_spec(actions=space)
