"""The policy node: proposes an action for each observation, and loads new models."""

import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from std_msgs.msg import UInt8MultiArray

from dagger_ros.config.base_policy import is_topic_base
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.model_names import BASE_NAME
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Tick
from dagger_ros.core.tasks import require_known_task
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.nodes.full_size_images import FullSizeImages
from dagger_ros.policies import loading
from dagger_ros.policies.base.executor import BaseExecutor
from dagger_ros.policies.base.loading import create_base_policy
from dagger_ros.policies.base.real_time_executor import RealTimeBaseExecutor
from dagger_ros.policies.model_slot import AsyncChunkPredictor, ModelSlot
from dagger_ros.policies.trial_slot import TrialSlot
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.model_transfer import ModelAssembler
from dagger_ros.ros.topic_base import create_graph_base_policy

# Inference releases the GIL several times a tick, and would wait 5 ms each time for the loader.
_GIL_SWITCH_SECONDS = 0.0002


class PolicyNode(GraphNode):
    """Connects a `ModelSlot` to the topics."""

    role = "policy"
    _slot: ModelSlot | None = None
    _published_status: PolicyStatus | None = None
    _base: BaseExecutor | RealTimeBaseExecutor | None = None
    _images: FullSizeImages | None = None
    _trainer_status = TrainerStatus()

    def setup(self) -> None:
        """Start the thread that loads models off the control path."""
        self._load_policy = loading.create_policy_loader(self.config.model, self.config)
        if "torch" in sys.modules:
            from dagger_ros.policies.threads import use_single_thread

            self.resources.enter_context(use_single_thread())
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        self._loading_thread = self.resources.enter_context(ThreadPoolExecutor(1))
        self._status_lock = threading.Lock()
        self._action_publisher = self.advertise(topics.POLICY_ACTION)
        self._status_publisher = self.advertise(topics.POLICY_STATUS)

    def on_spec(self, spec: Spec) -> None:
        """Load the model to deploy, or subscribe to the trainer's models."""
        on_observation: Callable[[Tick], None] = self._on_observation
        names = [*spec.action.names, *codecs.PROPOSAL_EXTRAS]
        if self.config.base_policy:
            self._base = self._create_base_executor(spec)
            names += [*(f"base.{name}" for name in spec.action.names), "stale"]
            if spec.all_cameras and not is_topic_base(self.config.base_policy):
                self._images = FullSizeImages(self, spec, self._on_observation)
                on_observation = self._images.add_tick
        self._trial_slot = TrialSlot(self.create_slot(spec))
        slot = self._slot = self.create_slot(spec)
        slot.update_trainer_status(self._trainer_status)
        self.subscribe(
            topics.OBSERVATION, codecs.decode_vector, self.subscribe_images(on_observation)
        )
        self._encode = codecs.VectorEncoder(names)
        mode = self.config.mode
        if mode.is_deployment and not mode.is_comparison and self.config.model != BASE_NAME:
            slot.stage_model(Path(self.config.model).expanduser(), 0)
            if slot.status.problem:
                raise DaggerError(slot.status.problem)
            if self.config.task:
                require_known_task(slot.status.tasks, self.config.task)
        self._publish_status()

        if not mode.is_deployment:
            self._subscribe_to_models(topics.MODEL, slot)
        if self.config.rate:
            self._subscribe_to_models(topics.COMPARISON_MODEL, self._trial_slot)

    def create_slot(self, spec: Spec) -> ModelSlot:
        """Return an empty slot. Every slot shares the base policy, if there is one."""
        prediction_thread = self.resources.enter_context(ThreadPoolExecutor(1))
        rate = self.config.rate
        predictor = AsyncChunkPredictor(prediction_thread, 1 / rate) if rate else None
        return ModelSlot(spec, self._load_policy, predictor, self._base)

    def on_trainer_status(self, status: TrainerStatus) -> None:
        """Also pass the status to the slot."""
        super().on_trainer_status(status)
        self._trainer_status = status
        if self._slot:
            self._slot.update_trainer_status(status)
            self.poll()

    def poll(self) -> None:
        """Publish a status that was deferred until the robot subscribed to the actions."""
        if self._slot and self._published_status != self._trial_slot.add_to_status(
            self._slot.status
        ):
            self._publish_status()

    def get_diagnostics(self) -> Mapping[str, object]:
        """Report the model, and why one was refused."""
        return self._slot.status.model_dump() if self._slot else {}

    def get_warning(self) -> str:
        """Report why the base policy gives no action."""
        return self._base.fault if self._base else ""

    def _create_base_executor(self, spec: Spec) -> BaseExecutor | RealTimeBaseExecutor:
        config = self.config.bind_to_robot(self.robot_name)
        base = create_graph_base_policy(self, config, spec, create_base_policy)
        executor: BaseExecutor | RealTimeBaseExecutor = BaseExecutor(base)
        if config.rate:
            thread = self.resources.enter_context(ThreadPoolExecutor(1))
            executor = RealTimeBaseExecutor(base, thread, 1 / config.rate)
        self.resources.callback(base.close)  # First, which ends a query in progress.
        executor.connect()
        return executor

    def _on_observation(self, tick: Tick) -> None:
        is_trial = tick.episode < 0
        slot = self._trial_slot if is_trial else self._slot
        reply = slot.answer_tick(tick) if slot else None
        published = self._published_status
        if self._base and published and self._base.fault != published.base_fault:
            self._publish_status()  # Ahead of the hold that it explains.
        if reply:
            proposal = reply.proposal
            answer = Tick(tick.stamp, tick.episode, codecs.encode_proposal(proposal))
            self._action_publisher.publish(self._encode(answer))
            if (
                proposal
                and not is_trial
                and self._published_status
                and proposal.model != self._published_status.driving
            ):
                self._publish_status()

    def _subscribe_to_models(self, topic: topics.Topic, slot: ModelSlot | TrialSlot) -> None:
        assembler = ModelAssembler()

        def on_chunk(chunk: UInt8MultiArray) -> None:
            if transfer := assembler.add_chunk(chunk):
                self._loading_thread.submit(
                    self.guard_callback(lambda: self._stage_model(slot, *transfer))
                )

        self.subscribe(topic, lambda message: message, on_chunk)

    def _stage_model(self, slot: ModelSlot | TrialSlot, file: IO[bytes], publication: int) -> None:
        with file:
            slot.stage_model(Path(f"/proc/self/fd/{file.fileno()}"), publication)
        problem = slot.problem if isinstance(slot, TrialSlot) else slot.status.problem
        if problem and self.config.mode.is_comparison:
            raise DaggerError(problem)
        if problem:
            self.get_logger().error(f"refused a model: {problem}")
        self._publish_status()

    def _publish_status(self) -> None:
        if self._images and not self._images.is_matched:
            return
        with self._status_lock:  # Two threads publish; an older status must not be sent last.
            if self._slot and self._action_publisher.get_subscription_count():
                self._published_status = self._trial_slot.add_to_status(self._slot.status)
                self._status_publisher.publish(codecs.encode_record(self._published_status))


def main() -> None:
    """Run the node."""
    run_node(PolicyNode)
