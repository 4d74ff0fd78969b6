"""The kinematics of the six-joint stand-in arm, and the layout of its task. Units are m and rad."""

import math

import numpy as np

JOINT_NAMES = ["pan", "lift", "elbow", "twist", "pitch", "roll"]
JOINT_AXES = [(0, 0, 1), (0, 1, 0), (0, 1, 0), (0, 0, 1), (0, 1, 0), (0, 0, 1)]
SHOULDER_HEIGHT, LINK_LENGTH, HAND_LENGTH = 0.12, 0.22, 0.12
# The distance of each finger from the hand's axis when open, and half the cube's side.
OPEN, CUBE_RADIUS = 0.035, 0.015
TRAY, TRAY_RADIUS = np.array([0.26, 0.16]), 0.045


def compute_hand_position(angles):
    """Return the point between the fingertips, neglecting the forearm's twist."""
    pitches = np.cumsum([angles[1], angles[2], angles[4]])
    lengths = np.array([LINK_LENGTH, LINK_LENGTH, HAND_LENGTH])
    radius, height = lengths @ np.sin(pitches), SHOULDER_HEIGHT + lengths @ np.cos(pitches)
    return np.array([radius * math.cos(angles[0]), radius * math.sin(angles[0]), height])


def compute_angles(position):
    """Return the angles at which the hand is at `position`, points down, and closes along y."""
    x, y, z = position
    radius, height = math.hypot(x, y), z + HAND_LENGTH - SHOULDER_HEIGHT
    half_elbow = math.acos(min(math.hypot(radius, height) / (2 * LINK_LENGTH), 1))
    pan, lift = math.atan2(y, x), math.atan2(radius, height) - half_elbow
    return np.array([pan, lift, 2 * half_elbow, 0, math.pi - lift - 2 * half_elbow, pan])


def is_over_tray(position):
    return bool(np.abs(position[:2] - TRAY).max() < TRAY_RADIUS)


HOME = compute_angles([0.25, 0.0, 0.13])
