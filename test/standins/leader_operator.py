"""A simulated operator who watches the follower, and moves a powered leader arm by hand.

Positions are six angles and a finger, in the follower's units.
"""

import math
from typing import NamedTuple

import numpy as np
from pick_geometry import (
    CUBE_RADIUS,
    HOME,
    OPEN,
    TRAY,
    compute_angles,
    compute_hand_position,
    is_over_tray,
)

PERIOD = 0.02
# The hand's speed is `GAIN` (1/s) times the error that the operator sees, up to `MAX_ERROR` (m).
GAIN, MAX_ERROR, FINGER_SPEED = 3.0, 0.07, 0.2
# The deviation (rad/s) and the time constant (s) of the noise on each joint's speed.
NOISE, NOISE_TIME = 0.05, 0.2
REACTION_TIMES, TAKEOVER_TIMES = (0.2, 0.4), (1.0, 2.0)
# The operator takes over once the task has not advanced by `MIN_PROGRESS` (m) for `STALL_TIME` (s).
MIN_PROGRESS, STALL_TIME = 0.01, 0.6
# The operator drives this many episodes from start to end.
DEMONSTRATION_COUNT = 10
MOTOR_LAG, UNRESPONSIVE_GRIPPER_TIME = 0.04, 0.3


class Intention(NamedTuple):
    """Where the hand should go, whether it should close, and the distance left in the task."""

    goal: np.ndarray
    closes: bool
    remaining_distance: float


def choose_intention(hand, finger, cube):
    cube_distance, tray_distance = math.dist(hand[:2], cube[:2]), math.dist(hand[:2], TRAY)
    is_around_cube = cube_distance < 0.02 and abs(hand[2] - cube[2]) < 0.02 and finger > 0.012
    if is_around_cube and finger < CUBE_RADIUS + 0.004:
        goal = np.array([*TRAY, 0.035 + min(tray_distance, 0.05)])
        return Intention(goal, tray_distance > 0.02, 0.05 + tray_distance)
    if is_over_tray(cube):
        return Intention(np.array([*TRAY, 0.05]), False, OPEN - finger)
    height = CUBE_RADIUS + np.clip(1.5 * (cube_distance - 0.01), 0, 0.08)
    is_closing = finger < OPEN - 0.005
    closes = is_around_cube and (is_closing or math.dist(hand, cube) < 0.014)
    if is_closing and not closes:
        height = max(height, 0.06)
    finger_distance = finger if closes else 2 * OPEN - finger
    distance = 0.07 + math.dist(cube[:2], TRAY) + math.dist(hand, cube) + finger_distance
    return Intention(np.array([*cube[:2], height]), closes, distance)


class LeaderOperator:
    """Demonstrates the first episodes, and then takes over when the task stalls or on request.

    Attributes:
        positions: The leader's joints.
        is_pressed: Whether the operator holds the pedal.
        motor_targets: What the leader's motors follow while they are on, or None.
    """

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self.positions = np.array([*HOME, OPEN])
        self.motor_targets = None
        self._noise = np.zeros(len(HOME))
        self._episode_count, self._was_armed = 0, False
        self._set_pressed(False)

    def advance(self, follower, cube, *, is_armed, is_asking):
        """Act for one `PERIOD`, on what the scene and the console show."""
        hand = compute_hand_position(follower)
        intention = choose_intention(hand, follower[-1], cube)
        self._episode_count += is_armed and not self._was_armed
        self._was_armed = is_armed
        if is_armed:
            self._update_pedal(intention, is_asking or self._episode_count <= DEMONSTRATION_COUNT)
        else:
            self._set_pressed(False)
        if self.is_pressed:
            self._move_arm(follower, hand, intention)
            self._move_gripper(follower[-1], intention)
        elif self.motor_targets is not None:
            self.positions += (1 - math.exp(-PERIOD / MOTOR_LAG)) * (
                self.motor_targets - self.positions
            )
        elif not is_armed:
            self.positions += GAIN * PERIOD * (np.array([*HOME, OPEN]) - self.positions)

    def _set_pressed(self, is_pressed):
        self.is_pressed = is_pressed
        self._toggle_delay = None
        self._time_left = self._random.uniform(*TAKEOVER_TIMES) if is_pressed else STALL_TIME
        self._best_distance = math.inf
        self._unresponsive_time, self._is_regripping = 0.0, False

    def _update_pedal(self, intention, is_asking):
        self._time_left -= PERIOD
        has_progressed = intention.remaining_distance < self._best_distance - MIN_PROGRESS
        if has_progressed and not self.is_pressed:
            self._best_distance, self._time_left = intention.remaining_distance, STALL_TIME
        is_due = self._time_left < 0
        should_toggle = is_due and not is_asking if self.is_pressed else is_due or is_asking
        if self._toggle_delay is not None:
            self._toggle_delay -= PERIOD
            if self._toggle_delay < 0:
                self._set_pressed(not self.is_pressed)
        elif should_toggle:
            self._toggle_delay = self._random.uniform(*REACTION_TIMES)

    def _move_arm(self, follower, hand, intention):
        decay = math.exp(-PERIOD / NOISE_TIME)
        innovation = NOISE * math.sqrt(1 - decay**2) * self._random.normal(size=len(HOME))
        self._noise = decay * self._noise + innovation
        error = intention.goal - hand
        error *= MAX_ERROR / max(MAX_ERROR, np.linalg.norm(error))
        speeds = GAIN * (compute_angles(hand + error) - follower[:-1]) + self._noise
        self.positions[:-1] += PERIOD * speeds

    def _move_gripper(self, finger, intention):
        """If the follower's gripper ignores the leader's, move that to the other end and back."""
        closes = intention.closes != self._is_regripping
        position = self.positions[-1] + (-1 if closes else 1) * FINGER_SPEED * PERIOD
        self.positions[-1] = min(max(position, 0), OPEN)
        is_at_end = self.positions[-1] != position
        has_followed = finger < CUBE_RADIUS + 0.004 if closes else finger > OPEN - 0.005
        self._unresponsive_time = (self._unresponsive_time + PERIOD) * (
            is_at_end and not has_followed
        )
        if is_at_end and (
            self._is_regripping or self._unresponsive_time > UNRESPONSIVE_GRIPPER_TIME
        ):
            self._is_regripping = not self._is_regripping
