"""A run of `imitation`'s DAgger. It requires that package's own virtual environment."""

import tempfile
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from imitation.algorithms import bc, dagger
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.util import logger
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.comparison.evaluator import RunEvaluator
from benchmarks.comparison.metaworld_tasks import TUNING_TASKS


class Hyperparameters(NamedTuple):
    """Tuned settings. With a `beta_decay` of 0, the expert controls only the first round."""

    hidden_size: int
    normalises_features: bool
    batch_size: int = 64
    update_count: int = 300
    round_step_count: int = 250
    max_episode_steps: int | None = 250
    beta_decay: float = 0


TUNED_HYPERPARAMETERS = {
    "hopper": Hyperparameters(hidden_size=64, normalises_features=False),
    "ant": Hyperparameters(hidden_size=128, normalises_features=True),
    "panda": Hyperparameters(
        hidden_size=128,
        normalises_features=True,
        batch_size=128,
        update_count=2500,
        round_step_count=1500,
        max_episode_steps=None,
        beta_decay=0.8,
    ),
} | dict.fromkeys(
    TUNING_TASKS,
    Hyperparameters(
        hidden_size=128,
        normalises_features=True,
        batch_size=128,
        update_count=600,
        round_step_count=500,
        max_episode_steps=200,
        beta_decay=0.8,
    ),
)


class _ExpertPolicy(BasePolicy):
    """The expert as a policy. It overrides `predict`, to avoid the cost of torch conversions."""

    def __init__(self, evaluator: RunEvaluator) -> None:
        super().__init__(evaluator.env.observation_space, evaluator.env.action_space)
        self._query_expert = evaluator.query_expert

    def predict(self, observation: np.ndarray, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return np.stack([self._query_expert(row) for row in observation]), None

    def _predict(self, *_: Any, **__: Any) -> torch.Tensor:
        raise NotImplementedError


def _create_options(
    env: gymnasium.Env, tuned: Hyperparameters | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the keyword arguments of `BC`, of `SimpleDAggerTrainer`, and of its `train`."""
    if tuned is None:
        return {}, {}, {}
    extractor = NormalizeFeaturesExtractor if tuned.normalises_features else FlattenExtractor
    policy = ActorCriticPolicy(
        env.observation_space,
        env.action_space,
        lambda _: 0.001,
        net_arch={"pi": [tuned.hidden_size] * 2, "vf": []},
        activation_fn=torch.nn.ReLU,
        log_std_init=-2,
        features_extractor_class=extractor,
    )
    bc_options = {
        "policy": policy,
        "batch_size": tuned.batch_size,
        "optimizer_kwargs": {"lr": 0.001, "fused": True},
    }
    trainer_options = {"beta_schedule": lambda round_index: tuned.beta_decay**round_index}
    round_options = {
        "rollout_round_min_episodes": 1,
        "rollout_round_min_timesteps": tuned.round_step_count,
        "bc_train_kwargs": {
            "n_batches": tuned.update_count,
            "log_rollouts_venv": None,
            "progress_bar": False,
        },
    }
    return bc_options, trainer_options, round_options


def main() -> None:
    """Train round by round, until the target score is confirmed or the label budget is spent."""
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # Its first use imports a compiler.
    evaluator = RunEvaluator()
    job, env = evaluator.job, evaluator.env
    tuned = TUNED_HYPERPARAMETERS[job["task"]] if job["settings"]["tuned"] else None
    if tuned and tuned.max_episode_steps:
        env = gymnasium.wrappers.TimeLimit(env, tuned.max_episode_steps)
    set_random_seed(job["seed"])
    random = np.random.default_rng(job["seed"])
    vector_env = DummyVecEnv([lambda: env])
    vector_env.seed(job["seed"])
    with tempfile.TemporaryDirectory() as directory:
        evaluator.start_timers()
        bc_options, trainer_options, round_options = _create_options(env, tuned)
        shared_options = {"rng": random, "custom_logger": logger.configure(directory, [])}
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        trainer = dagger.SimpleDAggerTrainer(
            venv=vector_env,
            scratch_dir=directory,
            expert_policy=_ExpertPolicy(evaluator),
            bc_trainer=bc.BC(**spaces, **shared_options, **bc_options),
            **shared_options,
            **trainer_options,
        )

        def predict_action(observation: np.ndarray) -> np.ndarray:
            action, _ = trainer.policy.predict(observation, deterministic=True)
            return action

        while not evaluator.target_crossing and evaluator.label_count < job["settings"]["labels"]:
            trainer.train(1, **round_options)
            if "scored_label_counts" in job:
                evaluator.score_if_due(predict_action)
            else:
                evaluator.evaluate_checkpoint(lambda: predict_action)
        evaluator.write_result()


if __name__ == "__main__":
    main()
