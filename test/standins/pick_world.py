"""A six-joint PyBullet arm with lagging, drooping servos, a friction grasp and two cameras."""

import math

import numpy as np
import pybullet
from pick_geometry import (
    CUBE_RADIUS,
    HAND_LENGTH,
    HOME,
    JOINT_AXES,
    LINK_LENGTH,
    OPEN,
    SHOULDER_HEIGHT,
    TRAY,
    TRAY_RADIUS,
    is_over_tray,
)

PERIOD, IMAGE_SIDE = 0.01, 48
# Each servo approaches its target with this time constant (s), and settles this far from it (rad).
LAG, DROOP = 0.06, np.array([0, 0.015, 0.01, 0, 0.003, 0])
HAND_LINK, FINGER_LINKS = 5, (6, 7)
GRIP_FORCE, SERVO_TORQUE = 5.0, 6.0
CUBE_LOW, CUBE_HIGH = (0.2, -0.14), (0.32, 0.04)
_PALM_LENGTH, _FINGER_THICKNESS = 0.06, 0.008
_GREY, _WHITE = (0.25, 0.25, 0.3, 1), (0.9, 0.9, 0.9, 1)
_UPRIGHT = (0, 0, 0, 1)


def create_box(half_extents, colour, centre=(0, 0, 0)):
    """Return a collision shape and a visual shape."""
    box = {"shapeType": pybullet.GEOM_BOX, "halfExtents": half_extents}
    return (
        pybullet.createCollisionShape(**box, collisionFramePosition=centre),
        pybullet.createVisualShape(**box, rgbaColor=colour, visualFramePosition=centre),
    )


def create_arm():
    """Each link extends along its z axis. The two fingers slide on the last one."""
    half_link = LINK_LENGTH / 2
    lengths = [SHOULDER_HEIGHT - 0.01, LINK_LENGTH, half_link, half_link, 0.02, _PALM_LENGTH - 0.02]
    shapes = [create_box((0.015, 0.015, size / 2), _GREY, (0, 0, size / 2)) for size in lengths]
    half_finger = (HAND_LENGTH + 0.01 - _PALM_LENGTH) / 2
    for side in (1, -1):
        centre = (0, side * _FINGER_THICKNESS / 2, half_finger)
        shapes.append(create_box((0.012, _FINGER_THICKNESS / 2, half_finger), _WHITE, centre))
    collision_shapes, visual_shapes = zip(*shapes, strict=True)
    return pybullet.createMultiBody(
        linkMasses=[0.2] * 6 + [0.05] * 2,
        linkCollisionShapeIndices=collision_shapes,
        linkVisualShapeIndices=visual_shapes,
        linkPositions=[(0, 0, offset) for offset in (0.01, *lengths, lengths[-1])],
        linkOrientations=[_UPRIGHT] * 8,
        linkInertialFramePositions=[(0, 0, 0)] * 8,
        linkInertialFrameOrientations=[_UPRIGHT] * 8,
        linkParentIndices=[0, 1, 2, 3, 4, 5, 6, 6],
        linkJointTypes=[pybullet.JOINT_REVOLUTE] * 6 + [pybullet.JOINT_PRISMATIC] * 2,
        linkJointAxis=[*JOINT_AXES, (0, 1, 0), (0, -1, 0)],
    )


class PickWorld:
    """The task is to release the cube on the tray. `targets` has six angles and a finger."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        pybullet.setTimeStep(PERIOD)
        pybullet.setGravity(0, 0, -9.81)
        table = create_box((0.4, 0.4, 0.02), (0.6, 0.55, 0.45, 1))
        pybullet.createMultiBody(0, *table, (0.25, 0, -0.02))
        _, tray = create_box((TRAY_RADIUS, TRAY_RADIUS, 0.001), (0.1, 0.3, 0.9, 1))
        pybullet.createMultiBody(0, -1, tray, (*TRAY, 0))
        self._cube = pybullet.createMultiBody(
            0.03, *create_box([CUBE_RADIUS] * 3, (1, 0.1, 0.1, 1))
        )
        self._arm = create_arm()
        for link in FINGER_LINKS:
            pybullet.changeDynamics(self._arm, link, lateralFriction=1.5, spinningFriction=0.01)
        left, right = FINGER_LINKS
        origin = (0, 0, 0)
        gear = pybullet.createConstraint(
            self._arm, left, self._arm, right, pybullet.JOINT_GEAR, (0, 1, 0), origin, origin
        )
        pybullet.changeConstraint(gear, gearRatio=-1, erp=0.5, maxForce=50)
        start = HOME + self._random.uniform(-0.15, 0.15, len(HOME))
        for joint, position in enumerate([*start, OPEN, OPEN]):
            pybullet.resetJointState(self._arm, joint, position)
        self.set_targets([*(start - DROOP), OPEN])
        self.reset_cube()

    def reset_cube(self):
        position = (*self._random.uniform(CUBE_LOW, CUBE_HIGH), CUBE_RADIUS)
        orientation = pybullet.getQuaternionFromEuler((0, 0, self._random.uniform(-0.3, 0.3)))
        pybullet.resetBasePositionAndOrientation(self._cube, position, orientation)

    def set_targets(self, targets):
        self.targets = list(targets)
        *angles, finger = targets
        pybullet.setJointMotorControlArray(
            self._arm,
            range(8),
            pybullet.POSITION_CONTROL,
            [*(angles + DROOP), finger, finger],
            positionGains=[1 - math.exp(-PERIOD / LAG)] * 8,
            forces=[SERVO_TORQUE] * 6 + [GRIP_FORCE] * 2,
        )

    def get_positions(self):
        return np.array([state[0] for state in pybullet.getJointStates(self._arm, range(7))])

    def get_cube_position(self):
        return np.array(pybullet.getBasePositionAndOrientation(self._cube)[0])

    def is_success(self):
        cube = self.get_cube_position()
        is_released = self.get_positions()[-1] > 0.025 and cube[2] < CUBE_RADIUS + 0.005
        return bool(is_released and is_over_tray(cube))

    def render_front_camera(self):
        return _render_image((0.55, 0.02, 0.3), (0.26, 0.02, 0.03), (0, 0, 1), field_of_view=56)

    def render_wrist_camera(self):
        position, orientation = pybullet.getLinkState(self._arm, HAND_LINK)[:2]
        rotation = np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
        eye, target = position + np.array([(-0.045, 0, 0.015), (0, 0, 0.13)]) @ rotation.T
        return _render_image(eye, target, -rotation[:, 0], field_of_view=85)


def _render_image(eye, target, up, field_of_view):
    """Return an RGB image of shape (IMAGE_SIDE, IMAGE_SIDE, 3)."""
    pixels = pybullet.getCameraImage(
        IMAGE_SIDE,
        IMAGE_SIDE,
        pybullet.computeViewMatrix(eye, target, up),
        pybullet.computeProjectionMatrixFOV(field_of_view, 1, 0.01, 2),
        flags=pybullet.ER_NO_SEGMENTATION_MASK,
    )[2]
    return np.asarray(pixels, np.uint8).reshape(IMAGE_SIDE, IMAGE_SIDE, 4)[..., :3]
