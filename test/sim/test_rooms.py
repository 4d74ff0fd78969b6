"""The camera scenes with a random appearance."""

from itertools import pairwise

import numpy as np
import pytest

from dagger_ros.sim.drive_camera import DriveCameraEnv
from dagger_ros.sim.drive_room import DriveRoomEnv
from dagger_ros.sim.pick_camera import PickCameraEnv
from dagger_ros.sim.pick_room import PickRoomEnv
from sim_helpers import repeat_action

SCENES = [(DriveRoomEnv, DriveCameraEnv, "camera"), (PickRoomEnv, PickCameraEnv, "above")]


def compute_difference(first_image, second_image):
    return np.abs(first_image.astype(int) - second_image).mean()


@pytest.mark.parametrize(("room_class", "plain_class", "camera"), SCENES)
def test_seed_selects_the_appearance_and_keeps_the_plain_scene_physics(
    room_class, plain_class, camera
):
    with room_class(room_steps=2) as env, plain_class() as plain_env:
        action = env.action_space.high / 2
        images = []
        for seed in (1, 2, 1):
            env.reset(seed=seed)
            observation = repeat_action(env, action, 3).observation
            assert observation in plain_env.observation_space
            images.append(observation[camera])
        plain_env.reset(seed=1)
        plain_image = repeat_action(plain_env, action, 3).observation[camera]
        assert env.privileged_state().tolist() == plain_env.privileged_state().tolist()
    assert (images[0] == images[2]).all()
    assert compute_difference(images[0], images[1]) > 15
    assert compute_difference(images[0], plain_image) > 15


@pytest.mark.parametrize(("room_class", "camera"), [scene[::2] for scene in SCENES])
@pytest.mark.parametrize(("room_steps", "expected"), [(0, [0, 0, 0, 0]), (2, [0, 1, 0, 1])])
def test_appearance_changes_only_every_room_steps(room_class, camera, room_steps, expected):
    with room_class(room_steps=room_steps) as env:
        images = [env.reset(seed=0)[0][camera]]
        hold = np.zeros(env.action_space.shape)
        images += [repeat_action(env, hold, 1).observation[camera] for _ in expected]
    differences = [compute_difference(*pair) for pair in pairwise(images)]
    assert [difference > 5 for difference in differences] == expected


@pytest.mark.parametrize("room_steps", [-1, 1.5, "6", True])
def test_invalid_room_steps_is_rejected(room_steps):
    with pytest.raises(ValueError, match="room_steps must be an integer"):
        DriveRoomEnv(room_steps=room_steps)
