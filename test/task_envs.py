"""An environment with several tasks, whose observation does not reveal the episode's."""

import numpy as np

from toy_envs import CameraReach, Reach, camera_reach_expert

# Each task's goal is the observed marker times these signs.
SIGNS = {"reach": (1, 1), "mirror": (-1, -1), "flip x/y": (-1, 1)}


class TaskReach(Reach):
    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        task = (options or {}).get("task") or str(self.np_random.choice(["reach", "mirror"]))
        self.marker, self.goal = self.goal, self.goal * SIGNS[task]
        return observation | {"goal": self.marker}, {"task": task}

    def step(self, action):
        observation, *result = super().step(action)
        return observation | {"goal": self.marker}, *result


class FixedTaskReach(TaskReach):
    """Ignores the requested task."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"task": "reach"})


class TaskCameraReach(CameraReach):
    """Reports a random task, which only scales the expert's action."""

    def reset(self, **options):
        observation, _ = super().reset(**options)
        return observation, {"task": str(self.np_random.choice(["fast", "slow"]))}


def camera_task_expert(observation, task):
    return {"fast": 1.0, "slow": 0.5}[task] * np.asarray(camera_reach_expert(observation))


def task_expert(observation, task):
    return 3 * (np.multiply(SIGNS[task], observation["goal"]) - observation["point"])
