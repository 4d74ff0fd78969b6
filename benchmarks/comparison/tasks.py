"""Third-party tasks, each with an expert: Hopper, Ant, PandaPickAndPlace and Meta-World's.

Both sides of the benchmark import this module, each from its own environment, so it depends only
on NumPy, Gymnasium (0.29 or 1.x), PyBullet and the packages that hold the tasks.
"""

import ast
import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks.comparison import metaworld_tasks

TARGET_SCORE = 0.95


@dataclass(frozen=True)
class Task:
    """An environment with flat observations, and an expert for it.

    Attributes:
        make_env: Creates a new environment.
        expert: Maps one observation to one action within the action bounds. Keeps no state.
        scored_by_success: Whether `info["is_success"]` at an episode's end replaces the return.
        episode_counts: The number of screening episodes and of confirmation episodes.
        target_score: The score at which a run's costs are recorded.
        is_normalised: Whether random actions score 0 and the expert 1. Otherwise the score is raw.
    """

    make_env: Callable[[], gymnasium.Env]
    expert: Callable[[np.ndarray], np.ndarray]
    scored_by_success: bool = False
    episode_counts: tuple[int, int] = (4, 16)
    target_score: float = TARGET_SCORE
    is_normalised: bool = True


def create_walker_env(name: str) -> gymnasium.Env:
    """Create a PyBullet locomotion task, such as `HopperBulletEnv`."""
    env = gymnasium.make(f"pybullet_envs_gymnasium:{name}-v0", disable_env_checker=True)
    # The first reset loads the scene, and its episode differs from later ones with the same seed.
    env.reset(seed=0)
    return env


@functools.cache
def _load_walker_weights(name: str) -> dict[str, np.ndarray]:
    """Parse the weights in PyBullet's example script, which needs the old `gym` to import."""
    package = importlib.util.find_spec("pybullet_envs")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(
            "the locomotion experts require the weights in the pybullet package"
        )
    script = Path(package.origin).parent / "examples" / f"enjoy_TF_{name}_v0_2017may.py"
    return {
        node.targets[0].id: np.array(ast.literal_eval(node.value.args[0]))
        for node in ast.parse(script.read_text(encoding="utf-8")).body
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and node.targets[0].id.startswith("weights_")
        and isinstance(node.value, ast.Call)
    }


def compute_walker_action(name: str, observation: np.ndarray) -> np.ndarray:
    """Evaluate PyBullet's pretrained network. The first call loads its weights."""
    weights = _load_walker_weights(name)
    hidden = np.maximum(observation @ weights["weights_dense1_w"] + weights["weights_dense1_b"], 0)
    hidden = np.maximum(hidden @ weights["weights_dense2_w"] + weights["weights_dense2_b"], 0)
    action = hidden @ weights["weights_final_w"] + weights["weights_final_b"]
    return np.clip(action, -1, 1).astype(np.float32)


class FlatPandaWrapper(gymnasium.ObservationWrapper):
    """Concatenates a panda-gym observation and its goal into one unbounded vector.

    The order is Gymnasium's for flattened dictionaries: achieved goal, desired goal, observation.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        size = gymnasium.spaces.flatdim(env.observation_space)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self._seed_generator = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Derive a missing `seed` from the previous one. panda-gym would use OS entropy."""
        if seed is None:
            seed = int(self._seed_generator.integers(2**31))
        else:
            self._seed_generator = np.random.default_rng(seed)
        self._clear_contacts()
        return super().reset(seed=seed, options=options)

    def _clear_contacts(self) -> None:
        """Clear Bullet's cached contacts, through which one episode would perturb the next."""
        panda = self.unwrapped
        panda.robot.reset()
        if "object" in panda.sim._bodies_idx:
            panda.sim.set_base_pose("object", np.array([0.0, 0.0, 9.0]), np.zeros(3))
        panda.sim.physics_client.performCollisionDetection()

    def observation(self, observation: dict[str, np.ndarray]) -> np.ndarray:
        """Flatten one observation."""
        keys = ("achieved_goal", "desired_goal", "observation")
        return np.concatenate([observation[key] for key in keys], dtype=np.float32)


def create_panda_env(name: str = "PandaPickAndPlace") -> gymnasium.Env:
    """Create a panda-gym task with flat observations."""
    return FlatPandaWrapper(gymnasium.make(f"panda_gym:{name}-v3", disable_env_checker=True))


def compute_panda_action(observation: np.ndarray) -> np.ndarray:
    """Return the action that approaches the 4 cm cube, grasps it and moves it to the goal.

    Args:
        observation: Shape (25,), as `FlatPandaWrapper` orders it. Positions are in metres.

    Returns:
        The hand's displacement in units of 5 cm, then +1 to open the fingers or -1 to close them.
    """
    cube, goal, hand = observation[0:3], observation[3:6], observation[6:9]
    finger_gap = observation[12]
    offset = cube - hand
    distance = np.linalg.norm(offset)
    if distance < 0.04 and 0.03 < finger_gap < 0.05:  # The cube is between closed fingers.
        displacement, fingers = goal - cube, -1.0
    elif distance < 0.02:
        displacement, fingers = offset, -1.0
    else:
        # The height grows with the horizontal distance, so that the fingers clear the cube.
        height = min(float(np.linalg.norm(offset[:2])), 0.08)
        displacement, fingers = offset + np.array([0.0, 0.0, height]), 1.0
    return np.array([*np.clip(displacement / 0.05, -1, 1), fingers], np.float32)


def _create_walker_task(name: str) -> Task:
    return Task(
        functools.partial(create_walker_env, name), functools.partial(compute_walker_action, name)
    )


TASKS: dict[str, Task] = {
    "hopper": _create_walker_task("HopperBulletEnv"),
    "ant": _create_walker_task("AntBulletEnv"),
    "panda": Task(
        create_panda_env, compute_panda_action, scored_by_success=True, episode_counts=(20, 100)
    ),
}


def get_task(name: str) -> Task:
    """Return the entry of `TASKS`, or else the Meta-World task, with this name."""
    if name in TASKS:
        return TASKS[name]
    return Task(
        functools.partial(metaworld_tasks.MetaWorldEnv, name),
        functools.partial(metaworld_tasks.compute_expert_action, name),
        scored_by_success=True,
        episode_counts=(7, 20),
        target_score=0.9,
        is_normalised=False,
    )
