"""A Franka Panda that picks a cube and places it on a goal."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pybullet_data

from dagger_ros.sim.depth_cue import DepthCue
from dagger_ros.sim.world import (
    CONTACT_DISTANCE,
    CONTACT_LINK_A,
    CONTROL_RATE,
    Array,
    BulletEnv,
    Observation,
    StepOutcome,
    Viewpoint,
    create_box_space,
    pybullet,
)

CUBE_SIZE = 0.04  # m
GOAL_RADIUS = 0.04  # m

# The robot's base is at the origin, level with the table top. The workspace covers the table, so
# a dropped cube is always reachable, and its lower limit is just above the table top.
_WORKSPACE_LOW = np.array([0.3, -0.3, 0.012])
_WORKSPACE_HIGH = np.array([0.7, 0.3, 0.25])
_SPAWN_LOW, _SPAWN_HIGH = np.array([0.38, -0.2]), np.array([0.62, 0.2])
_MIN_GOAL_DISTANCE = 0.15  # m
_TABLE_INSET = 0.03  # m from the workspace's sides
_TABLE_HEIGHT = 0.3  # m
_CUBE_MASS = 0.1  # kg
# About ten times a solid cube's, in kg m^2. Bullet finds one new contact point per substep, and
# with substeps this long a cube of lower inertia oscillates out of the grasp.
_CUBE_INERTIA = 3e-4
_MAX_CONTACT_DISTANCE = 0.001  # m
_NEARNESS_SCALE = 0.03  # m

_URDF_PATH = str(Path(pybullet_data.getDataPath()) / "franka_panda" / "panda.urdf")
_HAND_LINK, _FINGER_LINKS, _GRASP_LINK = 8, (9, 10), 11
_ACTUATED_JOINTS = (*range(7), *_FINGER_LINKS)
_EFFORT_LIMITS = (87, 87, 87, 87, 12, 12, 12, 20, 20)  # N m and N, from the URDF.
_HAND_SPEED = 0.15  # m/s along each axis
_FINGER_SPEED = 0.15  # m/s
_FINGER_TRAVEL = 0.04  # m
# The anti-windup limit (m) on the setpoint (x, y, z, finger). With 0 the hand would drift and the
# grip force would drop; with a larger limit, a reversed command would take effect late.
_MAX_SETPOINT_ERROR = np.array([0.005, 0.005, 0.005, 0.002])
_CUBE_GROUP, _CUBE_CONTACT_GROUP = 1, 2


class PickEnv(BulletEnv):
    """Place the cube at rest on the goal, and release it.

    Observations are "hand" (position, m), "gripper" (opening in m, and 1 while both fingers touch
    the cube), "cube" (relative to the hand, m), "goal" (relative to the cube, m) and "nearness"
    (of hand to cube and of cube to goal, from 0 to 1). Actions are the hand's velocity (m/s) and
    a gripper command: positive opens, negative closes. The reward is the change in a progress
    score between zero and one, plus one for success.
    """

    action_names = ("x", "y", "z", "gripper")
    time_limit = 150
    goal_text = "Put the red cube on the green disc, and let go. The blue dot is below the hand."
    failure_text = "the cube fell off the table"
    action_directions = (
        ("towards you", "away from you"),
        ("right", "left"),
        ("up", "down"),
        ("open", "close"),
    )

    def __init__(self, render_mode: str | None = None) -> None:
        """Create the task.

        Args:
            render_mode: None, "rgb_array", or "human" for PyBullet's window.
        """
        super().__init__(render_mode)
        self._observation_spaces = {
            "hand": create_box_space([0.0, -0.5, -0.1], [1.0, 0.5, 0.5]),
            "gripper": create_box_space([0.0, 0.0], [2 * _FINGER_TRAVEL, 1.0]),
            "cube": create_box_space([-1.0] * 3, [1.0] * 3),
            "goal": create_box_space([-1.0] * 3, [1.0] * 3),
            "nearness": create_box_space([0.0, 0.0], [1.0, 1.0]),
        }
        self.observation_space = gymnasium.spaces.Dict(list(self._observation_spaces.items()))
        self.action_space = create_box_space([-_HAND_SPEED] * 3 + [-1.0], [_HAND_SPEED] * 3 + [1.0])

        self.world.configure(substeps=8, solver_iterations=30)
        self._add_table()
        self._add_panda()
        half_extents = [CUBE_SIZE / 2] * 3
        self._cube_shapes = (
            self.world.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half_extents),
            self.world.createVisualShape(
                pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=(0.9, 0.25, 0.15, 1)
            ),
        )
        self._goal_marker = self.world.add_cylinder((0, 0), GOAL_RADIUS, 0.001, (0.2, 0.75, 0.4, 1))
        self._cube: int | None = None
        self._depth_cue = DepthCue(self.world) if render_mode == "rgb_array" else None

    def render(self) -> Any:
        """Also mark the point of the table that is below the hand."""
        if self._depth_cue:
            self._depth_cue.move_below(self._hand)
        return super().render()

    def read_joints(self) -> dict[str, tuple[float, float, float]]:
        """Return each actuated joint's position, and its lower and upper limits, by name."""
        joints = {}
        for joint, position in zip(_ACTUATED_JOINTS, self._joint_positions, strict=True):
            _, name, *_, low, high = self.world.getJointInfo(self._panda, joint)[:10]
            joints[name.decode().removeprefix("panda_")] = (position, low, high)
        return joints

    def privileged_state(self) -> Array:
        """Return the hand, cube and goal positions (m), opening (m) and grasp flag, shape (11,)."""
        gripper_state = [self._opening, self._is_grasping]
        return np.concatenate([self._hand, self._cube_position, self._goal, gripper_state])

    def _add_table(self) -> None:
        world = self.world
        centre = (*(_WORKSPACE_LOW + _WORKSPACE_HIGH)[:2] / 2, -_TABLE_HEIGHT / 2)
        half_extents = (
            *(_WORKSPACE_HIGH - _WORKSPACE_LOW)[:2] / 2 - _TABLE_INSET,
            _TABLE_HEIGHT / 2,
        )
        table = world.add_body(
            world.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half_extents),
            centre,
            world.createVisualShape(
                pybullet.GEOM_BOX, halfExtents=half_extents, rgbaColor=(0.87, 0.76, 0.6, 1)
            ),
        )
        world.setCollisionFilterGroupMask(table, -1, _CUBE_CONTACT_GROUP, _CUBE_GROUP)
        if self.render_mode:
            world.add_scenery(
                pybullet.GEOM_BOX,
                (0.35, 0.38, 0.45, 1),
                (-0.04, 0, -_TABLE_HEIGHT / 2),
                halfExtents=(0.14, 0.12, _TABLE_HEIGHT / 2),
            )
            world.add_ground(-_TABLE_HEIGHT)

    def _add_panda(self) -> None:
        world = self.world
        self._panda = world.loadURDF(
            _URDF_PATH,
            useFixedBase=True,
            flags=0 if self.render_mode else pybullet.URDF_IGNORE_VISUAL_SHAPES,
        )
        # With the hand pointing down inside its workspace, only it and the fingers can collide.
        for link in range(-1, _GRASP_LINK):
            group, mask = (_CUBE_CONTACT_GROUP, _CUBE_GROUP) if link >= _HAND_LINK else (0, 0)
            world.setCollisionFilterGroupMask(self._panda, link, group, mask)
        # One motor drives both fingers of the real hand, but Bullet ignores the URDF's <mimic>.
        left, right = _FINGER_LINKS
        origin = (0, 0, 0)
        gear = world.createConstraint(
            self._panda, left, self._panda, right, pybullet.JOINT_GEAR, (1, 0, 0), origin, origin
        )
        world.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)

    def _reset_scene(self) -> None:
        world, rng = self.world, self.np_random
        cube, goal = rng.uniform(_SPAWN_LOW, _SPAWN_HIGH, (2, 2))
        while math.dist(cube, goal) < _MIN_GOAL_DISTANCE:
            cube, goal = rng.uniform(_SPAWN_LOW, _SPAWN_HIGH, (2, 2))
        self._goal = np.append(goal, CUBE_SIZE / 2)
        world.resetBasePositionAndOrientation(self._goal_marker, (*goal, 0), (0, 0, 0, 1))

        hand = rng.uniform([*_SPAWN_LOW, 0.15], [*_SPAWN_HIGH, 0.25])
        self._setpoint = np.append(hand, _FINGER_TRAVEL)
        for joint, position in zip(
            _ACTUATED_JOINTS, _solve_inverse_kinematics(*self._setpoint), strict=True
        ):
            world.resetJointState(self._panda, joint, position, 0.0)

        # Every contact involves the cube, so replacing it empties Bullet's contact caches, at a
        # fraction of the cost of loading the robot again.
        if self._cube is not None:
            world.removeBody(self._cube)
        self._cube = world.createMultiBody(
            _CUBE_MASS,
            *self._cube_shapes,
            (*cube, CUBE_SIZE / 2),
            world.getQuaternionFromEuler((0, 0, rng.uniform(-0.3, 0.3))),
        )
        world.changeDynamics(
            self._cube, -1, lateralFriction=1.0, localInertiaDiagonal=[_CUBE_INERTIA] * 3
        )
        world.setCollisionFilterGroupMask(self._cube, -1, _CUBE_GROUP, _CUBE_CONTACT_GROUP)
        self._is_grasping = False
        self._update_state()
        self._initial_distances = self._compute_distances()

    def _advance(self, action: Array) -> StepOutcome:
        world = self.world
        measured = np.append(self._hand, self._opening / 2)
        setpoint = self._setpoint.clip(
            measured - _MAX_SETPOINT_ERROR, measured + _MAX_SETPOINT_ERROR
        )
        setpoint += action * (1, 1, 1, _FINGER_SPEED) / CONTROL_RATE
        self._setpoint = setpoint.clip((*_WORKSPACE_LOW, 0), (*_WORKSPACE_HIGH, _FINGER_TRAVEL))
        velocities = (
            _solve_inverse_kinematics(*self._setpoint) - self._joint_positions
        ) * CONTROL_RATE
        world.setJointMotorControlArray(
            self._panda,
            _ACTUATED_JOINTS,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=velocities.tolist(),
            forces=_EFFORT_LIMITS,
        )
        world.stepSimulation()

        previous_progress = self._compute_progress()
        self._update_state()
        contacts = world.getContactPoints(self._panda, self._cube)
        contact_links = {
            contact[CONTACT_LINK_A]
            for contact in contacts
            if contact[CONTACT_DISTANCE] < _MAX_CONTACT_DISTANCE
        }
        self._is_grasping = contact_links.issuperset(_FINGER_LINKS)
        is_placed = not contact_links and self._is_cube_at_rest_on_goal()
        has_fallen = bool(self._cube_position[2] < -CUBE_SIZE)
        reward = self._compute_progress() - previous_progress + float(is_placed)
        return StepOutcome(reward, success=is_placed, failure=has_fallen)

    def _observe(self) -> Observation:
        values = {
            "hand": self._hand,
            "gripper": np.array([self._opening, self._is_grasping]),
            "cube": self._cube_position - self._hand,
            "goal": self._goal - self._cube_position,
            # The gripper must switch within a centimetre, in offsets that span half a metre.
            # A small network cannot resolve that from the offsets alone with few labels.
            "nearness": np.exp(-np.array(self._compute_distances()) / _NEARNESS_SCALE),
        }
        return {
            name: values[name].astype(np.float32).clip(space.low, space.high)
            for name, space in self._observation_spaces.items()
        }

    def _get_viewpoint(self) -> Viewpoint:
        return Viewpoint((0.45, 0.0, 0.13), distance=0.95, yaw=72, pitch=-27)

    def _update_state(self) -> None:
        world = self.world
        self._joint_positions = np.array(
            [state[0] for state in world.getJointStates(self._panda, _ACTUATED_JOINTS)]
        )
        self._opening = float(self._joint_positions[-2:].sum())
        grasp_point = world.getLinkState(self._panda, _GRASP_LINK, computeForwardKinematics=True)
        self._hand = np.array(grasp_point[0])
        self._cube_position = np.array(world.getBasePositionAndOrientation(self._cube)[0])

    def _is_cube_at_rest_on_goal(self) -> bool:
        x, y, z = self._goal - self._cube_position
        if math.hypot(x, y) > GOAL_RADIUS or abs(z) > 0.002:
            return False
        linear, angular = self.world.getBaseVelocity(self._cube)
        return math.hypot(*linear) < 0.01 and math.hypot(*angular) < 0.2

    def _compute_distances(self) -> tuple[float, float]:
        """Return the distances (m) from hand to cube and from cube to goal."""
        cube = self._cube_position
        return math.dist(self._hand, cube), math.dist(cube, self._goal)

    def _compute_progress(self) -> float:
        """Return the mean relative reduction of the two distances, from 0 to 1."""
        pairs = zip(self._compute_distances(), self._initial_distances, strict=True)
        return sum(max(1 - current / initial, 0.0) for current, initial in pairs) / 2


def _solve_inverse_kinematics(x: float, y: float, z: float, finger: float) -> Array:
    """Return the nine joint positions that put the downward-pointing hand at (x, y, z), in m.

    With its third and fifth joints at zero the Panda is a planar two-link arm on a yaw joint.
    The closed form is exact, and unlike Bullet's solver it always selects the same IK branch.
    """
    upper_arm, forearm, elbow_offset = 0.316, 0.384, 0.0825
    wrist_radius = math.hypot(x, y) - 0.088  # From the shoulder to the wrist.
    wrist_height = z + 0.212 - 0.333
    a, b = math.hypot(upper_arm, elbow_offset), math.hypot(forearm, elbow_offset)
    c = math.hypot(wrist_radius, wrist_height)
    upper_skew = math.atan2(elbow_offset, upper_arm)
    fore_skew = math.atan2(elbow_offset, forearm)

    base_yaw = math.atan2(y, x)
    lift = math.acos((a * a + c * c - b * b) / (2 * a * c))
    shoulder = math.atan2(wrist_radius, wrist_height) - lift - upper_skew
    elbow = math.acos((a * a + b * b - c * c) / (2 * a * b)) - math.pi - upper_skew - fore_skew
    wrist = shoulder - elbow
    flange = base_yaw + math.pi / 4
    return np.array([base_yaw, shoulder, 0, elbow, 0, wrist, flange, finger, finger])
