"""Fits a network to the labels, one round at a time, and evaluates networks on them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dagger_ros.config.schema import Config
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.tasks import get_task_input_size
from dagger_ros.data.replay_buffer import Indices, ReplayBuffer
from dagger_ros.data.round_tracker import compute_round_size
from dagger_ros.learning.batch_loader import BatchLoader
from dagger_ros.learning.design_selection import select_design
from dagger_ros.learning.feature_cache import FeatureCache
from dagger_ros.learning.ftrl import solve_ftrl
from dagger_ros.learning.landmark_pretraining import pretrain_landmarks
from dagger_ros.learning.loss import ActionLoss
from dagger_ros.learning.progress import ProgressCallback
from dagger_ros.learning.round_plan import RoundPlan, plan_chunked_round, plan_round
from dagger_ros.learning.snapshot import Snapshot
from dagger_ros.learning.task_conditioning import extend_tasks
from dagger_ros.learning.update_loop import UpdateLoop
from dagger_ros.policies import networks
from dagger_ros.policies.chunked import ChunkedPolicy
from dagger_ros.policies.landmarks import LandmarkPolicy
from dagger_ros.policies.linear import LinearPolicy
from dagger_ros.policies.mlp_ensemble import MlpEnsemble
from dagger_ros.policies.policy import Design
from dagger_ros.policies.seeding import seeded_torch_rng
from dagger_ros.policies.trainable import TrainablePolicy, TrainingBatch

# Normalisation and each reported loss use this many labels, which bounds the cost of a round.
MAX_SAMPLE_COUNT = 2048
_EVALUATION_FRAME_COUNT = 256


class Learner:
    """Trains one network. A round depends only on the previous weights, the data and the seed.

    Args:
        directory: Holds a frozen backbone's feature cache, and an unfinished round's snapshot.

    Attributes:
        replay_buffer: The training data.
        network: The network being trained. `set_network` sets it.
        is_untrained: Whether the next round is the network's first.
        on_progress: Receives the progress of each long round.
    """

    def __init__(
        self, spec: Spec, config: Config, runtime: networks.Runtime, directory: Path
    ) -> None:
        self._spec = spec
        self._runtime = runtime
        self._run_config = config
        self._config = config.learner
        self._seed = config.seed
        self._design = networks.create_design(spec, config.learner)
        self.is_untrained = True
        self._directory = directory
        self.on_progress: ProgressCallback = lambda _: None
        self._cache = FeatureCache(directory) if self._design.encoder else None
        self._landmark_caches: WeakKeyDictionary[LandmarkPolicy, FeatureCache] = WeakKeyDictionary()
        self.replay_buffer = ReplayBuffer(spec, config)

    def set_network(self, network: TrainablePolicy | None) -> None:
        """Continue from `network`, or from an untrained network if it is None."""
        self.is_untrained = network is None
        self.network = self._create_network(self._design) if network is None else network

    def update_tasks(self) -> bool:
        """Add the replay buffer's new tasks to the network, and return whether there were any.

        If its task input is too small for them, an untrained network replaces it. Naming a sole
        task adds none.
        """
        design = self.network.design
        tasks = extend_tasks(design.tasks, self._config, self.replay_buffer)
        if tasks == design.tasks:
            return False
        if get_task_input_size(tasks) == get_task_input_size(design.tasks):
            self.network.design = design.model_copy(update={"tasks": tasks})
        else:
            self.network = self._create_network(self._design.model_copy(update={"tasks": tasks}))
            self.is_untrained = True
        return len(tasks) > 1

    def fit(self, round_index: int, effort: float) -> None:
        """Refit the normalisation, and train for `effort` times `learner.updates`."""
        replay_buffer = self.replay_buffer
        is_first_round = self.is_untrained
        if is_first_round:
            design = select_design(self._spec, self._config, replay_buffer)
            design = design.model_copy(update={"tasks": self.network.design.tasks})
            if design != self.network.design:
                self.network = self._create_network(design)
            self.is_untrained = False
        network = self.network
        sample = replay_buffer.sample_indices(MAX_SAMPLE_COUNT)
        design = network.design
        observations, _, targets = replay_buffer.get_batch(
            sample, design.history, design.chunk, design.tasks
        )
        # Only labels decide which values are constant. An approved step repeats an earlier
        # model's action, so its deviation from the constant is that model's error.
        network.fit_normalisation(
            _to_tensor(observations, network.device),
            _to_tensor(targets, network.device),
            replay_buffer.label_range,
        )
        if isinstance(network, MlpEnsemble) and network.differences is not None:
            windows, _, _ = replay_buffer.get_batch(sample, history=2, tasks=design.tasks)
            network.fit_differences(_to_tensor(windows, network.device))
        if isinstance(network, LinearPolicy):
            # The objective sums the rounds' risks, so the regulariser grows as sqrt(rounds).
            regularisation = self._config.regulariser * (round_index + 1) ** 0.5
            indices = replay_buffer.sample_indices(len(replay_buffer))
            solve_ftrl(network, replay_buffer, indices, regularisation)
            return
        seed = derive_seed(self._seed, SeedStream.LEARNER, round_index + 1)
        action_loss = ActionLoss(network, self._config)
        with ExitStack() as stack, seeded_torch_rng(seed, network.device), torch.enable_grad():
            if is_first_round and isinstance(network, LandmarkPolicy):
                stack.enter_context(
                    pretrain_landmarks(
                        network,
                        replay_buffer,
                        self._config,
                        seed,
                        self._directory,
                        self.on_progress,
                    )
                )
                self._landmark_caches.pop(network, None)
                batches = self._iterate_evaluation_batches(network, sample, action_loss)
                network.fit_landmark_statistics(batches)
            network.train()
            self._run_updates(seed, self._plan_round(effort, is_first_round))
            network.eval()
        network.fit_uncertainty(self._iterate_evaluation_batches(network, sample, action_loss))

    def compute_losses(self, network: TrainablePolicy, indices: Indices) -> Vector:
        """Return the action loss of `network` on each step, in the latest round's units."""
        # A network that was trained from scratch may have another design than the earlier ones.
        design = network.design.model_copy(update={"tasks": self.network.design.tasks})
        reference = self.network if design == self.network.design else network
        action_loss = ActionLoss(reference, self._config)
        losses = []
        # Seeded, for an architecture that samples its actions.
        with network.disable_autograd(), seeded_torch_rng(0, network.device):
            for batch in self._iterate_evaluation_batches(network, indices, action_loss):
                outputs = network(batch.observations, batch.image_features)
                if network.design.modes == 1:  # Members order their modes differently.
                    outputs = outputs.mean(dim=0, keepdim=True)
                outputs = network.apply_constant_actions(outputs)
                losses.append(action_loss(outputs, batch.targets).mean(dim=0))
        return torch.cat(losses).double().cpu().numpy()

    def _create_network(self, design: Design) -> TrainablePolicy:
        seed = derive_seed(self._seed, SeedStream.LEARNER, 0)
        return networks.create_network(self._spec, design, seed, self._runtime)

    def _get_cache(self, network: TrainablePolicy) -> FeatureCache | None:
        """Return the cache of frozen features. Unlike a backbone, landmarks differ by network."""
        if not isinstance(network, LandmarkPolicy):
            return self._cache if network.design.encoder else None
        if network not in self._landmark_caches:
            self._landmark_caches[network] = FeatureCache(self._directory)
        return self._landmark_caches[network]

    def _iterate_evaluation_batches(
        self, network: TrainablePolicy, indices: Indices, action_loss: ActionLoss
    ) -> Iterator[TrainingBatch]:
        loader = BatchLoader(self.replay_buffer, network, action_loss, self._get_cache(network))
        batch_size = MAX_SAMPLE_COUNT
        if self._spec.cameras:
            batch_size = max(1, _EVALUATION_FRAME_COUNT // network.design.history)
        for start in range(0, len(indices), batch_size):
            yield loader.load_batch(indices[start : start + batch_size])

    def _plan_round(self, effort: float, is_first_round: bool) -> RoundPlan:
        label_count = len(self.replay_buffer)
        if not isinstance(self.network, ChunkedPolicy):
            return plan_round(self.network, self._config, label_count, effort)
        new_label_count = label_count
        if not is_first_round:
            round_size = compute_round_size(self._run_config, label_count)
            new_label_count = min(label_count, round(effort * round_size))
        return plan_chunked_round(self.network, self._config, label_count, new_label_count)

    def _run_updates(self, seed: int, plan: RoundPlan) -> None:
        config, network = self._config, self.network
        rng = np.random.default_rng(seed)
        action_loss = ActionLoss(network, config)
        loader = BatchLoader(self.replay_buffer, network, action_loss, self._get_cache(network))
        index_batches = self._draw_index_batches(rng, plan.batch_size)
        with closing(loader.iterate_batches(index_batches, config.shift, rng)) as batches:
            loop = UpdateLoop(network, plan.optimiser, batches, plan.peak_rate)
            if not plan.is_long:
                loop.run(plan.schedule)
                return
            round_key = repr((seed, len(self.replay_buffer), plan.schedule, config, self._spec))
            snapshot = Snapshot(self._directory, network, round_key)
            loop.run_until_converged(plan.schedule, snapshot, self.on_progress)

    def _draw_index_batches(self, rng: np.random.Generator, batch_size: int) -> Iterator[Indices]:
        if not (self._spec.cameras or isinstance(self.network, ChunkedPolicy)):
            shape = (self.network.design.members, batch_size)
            return self.replay_buffer.iterate_batches(rng, shape)
        # The members share a batch, so that each image is encoded once.
        return (rows[0] for rows in self.replay_buffer.iterate_batches(rng, (1, batch_size)))


def _to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)
