"""A differential-drive base that follows a winding course by lidar."""

import itertools
import math
from pathlib import Path

import gymnasium
import numpy as np

from dagger_ros.sim.course import HALF_WIDTH, LENGTH, Course
from dagger_ros.sim.world import (
    CONTACT_NORMAL_FORCE,
    CONTROL_RATE,
    Array,
    BulletEnv,
    Observation,
    StepOutcome,
    Viewpoint,
    World,
    create_box_space,
    create_circle,
    create_triangle_strip,
    pybullet,
)

LIDAR_ANGLES = np.radians(np.linspace(-115, 115, 24))
LIDAR_RANGE = 2.5  # m
LIDAR_NOISE = 0.02  # m, standard deviation

_URDF_PATH = str(Path(__file__).parent / "assets" / "base.urdf")
_WHEEL_JOINTS = (0, 1)
_WHEEL_RADIUS = 0.05  # m
_HALF_TRACK = 0.12  # m
_WHEEL_TORQUE = 0.8  # N m
_MAX_ACCELERATION = np.array([2.0, 6.0])  # m/s^2, rad/s^2
_LIDAR_HEIGHT = 0.2  # m: above the base, below the top of the walls.
_WALL_HEIGHT = 0.25  # m
_PILLAR_HEIGHT = 0.35  # m
_LOOKAHEAD = 0.7  # m
_PRIVILEGED_SCAN_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)


class DriveEnv(BulletEnv):
    """Reach the finish line without touching a wall or a pillar.

    Observations are "lidar" (24 ranges in m, from right to left) and "speed" (m/s, rad/s).
    Actions are linear and angular velocity (m/s, rad/s). The reward is the fraction of the
    course covered in the step, plus one for finishing.

    Attributes:
        course: The current episode's layout.
    """

    course: Course
    action_names = ("linear", "angular")
    time_limit = 250
    goal_text = "Drive to the green finish line without touching a wall or a pillar."
    failure_text = "the base touched a wall or a pillar"
    action_directions = (("forwards", "backwards"), ("turn left", "turn right"))
    scan_geometry = {"lidar": (LIDAR_ANGLES, LIDAR_RANGE)}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, odometry: bool = True) -> None:
        """Create the task.

        Args:
            render_mode: None, "rgb_array", or "human" for PyBullet's window.
            odometry: Whether observations include "speed".
        """
        super().__init__(render_mode)
        self._has_odometry = odometry
        self._speed_space = create_box_space([-1.5, -4.0], [1.5, 4.0])
        ray_count = len(LIDAR_ANGLES)
        parts = [("lidar", create_box_space(np.zeros(ray_count), np.full(ray_count, LIDAR_RANGE)))]
        if odometry:
            parts.append(("speed", self._speed_space))
        self.observation_space = gymnasium.spaces.Dict(parts)
        self.action_space = create_box_space([-0.3, -2.5], [1.0, 2.5])

    def privileged_state(self) -> Array:
        """Return a waypoint and an exact scan, shape (74,).

        The first two values are a waypoint on the route ahead, in the base's frame (m forwards,
        m to the left). The rest are ranges (m) at even angles, anticlockwise from straight ahead.
        """
        x, y = self.course.get_waypoint(self._station + _LOOKAHEAD) - self._position
        cos, sin = math.cos(self._yaw), math.sin(self._yaw)
        return np.concatenate(
            [[cos * x + sin * y, cos * y - sin * x], self._cast_rays(_PRIVILEGED_SCAN_ANGLES)]
        )

    def _reset_scene(self) -> None:
        world, rng = self.world, self.np_random
        self.course = self._sample_course()
        start, heading = self.course.get_pose(0.0, offset=rng.uniform(-0.25, 0.25))
        yaw = heading + rng.uniform(-0.5, 0.5)

        # Each episode has a new barrier mesh, and only a full reset frees the previous one.
        world.resetSimulation()
        world.configure(substeps=4, solver_iterations=12)
        floor = world.add_body(world.createCollisionShape(pybullet.GEOM_PLANE))
        world.changeDynamics(floor, -1, lateralFriction=1.0)
        self._barriers = world.add_barrier(_create_barrier_mesh(self.course))
        urdf_flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER
        if not self.render_mode:
            urdf_flags |= pybullet.URDF_IGNORE_VISUAL_SHAPES
        self._base = world.loadURDF(
            _URDF_PATH,
            (*start, _WHEEL_RADIUS),
            world.getQuaternionFromEuler((0, 0, yaw)),
            flags=urdf_flags,
        )
        if self.render_mode:
            self._add_scenery(world)
        self._setpoint = np.zeros(2)
        self._update_pose()

    def _sample_course(self) -> Course:
        return Course.create_random(self.np_random)

    def _advance(self, action: Array) -> StepOutcome:
        world = self.world
        max_change = _MAX_ACCELERATION / CONTROL_RATE
        self._setpoint = action.clip(self._setpoint - max_change, self._setpoint + max_change)
        linear, angular = self._setpoint.tolist()
        world.setJointMotorControlArray(
            self._base,
            _WHEEL_JOINTS,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=[
                (linear + sign * angular * _HALF_TRACK) / _WHEEL_RADIUS for sign in (-1, 1)
            ],
            forces=[_WHEEL_TORQUE] * 2,
        )
        world.stepSimulation()

        previous_progress = self._compute_progress()
        self._update_pose()
        if self.render_mode == "human":
            world.set_window_camera(self._get_viewpoint())
        # Bullet also lists near contacts. Only one with a positive normal force is a collision.
        contacts = world.getContactPoints(self._base, self._barriers)
        has_collided = any(contact[CONTACT_NORMAL_FORCE] > 0 for contact in contacts)
        has_finished = self._station >= LENGTH and not has_collided
        reward = self._compute_progress() - previous_progress + float(has_finished)
        return StepOutcome(reward, success=has_finished, failure=has_collided)

    def _read_exteroceptive_sensors(self) -> Observation:
        ranges = self._cast_rays(LIDAR_ANGLES) + self.np_random.normal(
            0, LIDAR_NOISE, len(LIDAR_ANGLES)
        )
        return {"lidar": ranges.clip(0, LIDAR_RANGE).astype(np.float32)}

    def _observe(self) -> Observation:
        observation = self._read_exteroceptive_sensors()
        if self._has_odometry:
            (x, y, _), (_, _, turn_rate) = self.world.getBaseVelocity(self._base)
            forwards = x * math.cos(self._yaw) + y * math.sin(self._yaw)
            speed = np.array([forwards, turn_rate], np.float32)
            observation["speed"] = speed.clip(self._speed_space.low, self._speed_space.high)
        return observation

    def _get_viewpoint(self) -> Viewpoint:
        target, _ = self.course.get_pose(self._station + 0.6)
        return Viewpoint((*target, 0.0), distance=4.0, yaw=0, pitch=-60)

    def _update_pose(self) -> None:
        position, orientation = self.world.getBasePositionAndOrientation(self._base)
        self._position = np.array(position[:2])
        self._yaw: float = pybullet.getEulerFromQuaternion(orientation)[2]
        self._station = self.course.get_station(self._position)

    def _compute_progress(self) -> float:
        return min(max(self._station / LENGTH, 0.0), 1.0)

    def _cast_rays(self, angles: Array) -> Array:
        x, y = self._position.tolist()
        ray_ends = [
            (x + LIDAR_RANGE * math.cos(angle), y + LIDAR_RANGE * math.sin(angle), _LIDAR_HEIGHT)
            for angle in (angles + self._yaw).tolist()
        ]
        ray_results = self.world.rayTestBatch([(x, y, _LIDAR_HEIGHT)] * len(ray_ends), ray_ends)
        return np.array([LIDAR_RANGE * hit_fraction for _, _, hit_fraction, _, _ in ray_results])

    def _add_scenery(self, world: World) -> None:
        course = self.course
        world.add_ground(-0.02)
        right, left = course.compute_edge(-HALF_WIDTH), course.compute_edge(HALF_WIDTH)
        inside, outside = course.compute_outline(), course.compute_outline(margin=0.07)
        profile = [(inside, 0.0), (inside, _WALL_HEIGHT), (outside, _WALL_HEIGHT), (outside, 0.0)]
        world.add_mesh(create_triangle_strip(right, 0, left, 0), (0.97, 0.96, 0.93, 1))
        faces = [create_triangle_strip(*end, *start) for start, end in itertools.pairwise(profile)]
        world.add_mesh(np.concatenate(faces), (0.36, 0.42, 0.52, 1))
        for x, y, radius in course.pillars:
            world.add_cylinder((x, y), radius, _PILLAR_HEIGHT, (0.95, 0.55, 0.15, 1))
        finish, heading = course.get_pose(LENGTH)
        world.add_scenery(
            pybullet.GEOM_BOX,
            (0.2, 0.75, 0.4, 1),
            (*finish, 0),
            halfExtents=(0.1, HALF_WIDTH, 0.005),
            visualFrameOrientation=world.getQuaternionFromEuler((0, 0, heading)),
        )


def _create_barrier_mesh(course: Course) -> Array:
    """Return the walls and pillars as one mesh, which simulates faster than separate bodies."""
    lines = [
        course.compute_outline(),
        *(create_circle(pillar[:2], pillar[2]) for pillar in course.pillars),
    ]
    return np.concatenate([create_triangle_strip(line, 0, line, _WALL_HEIGHT) for line in lines])
