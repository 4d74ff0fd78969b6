"""Completes a network's design from the data, before its first training round."""

from dagger_ros.config.learner import CHUNKED_KINDS, LearnerConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.policies import networks, offsets
from dagger_ros.policies.chunked import ChunkedPolicy
from dagger_ros.policies.landmarks import LandmarkPolicy, has_suitable_cameras
from dagger_ros.policies.policy import Design

_SAMPLE_COUNT = 2048
# `kind: auto` selects the chunked policy only with this many imported labels. Landmarks, which
# are frozen after the first round, always need this many labels.
_MIN_DEMONSTRATION_COUNT = 5000
# If any of these is set, `kind: auto` keeps the ensemble that it describes.
_ENSEMBLE_KEYS = ("module", "hidden", "members")


def select_design(spec: Spec, config: LearnerConfig, replay_buffer: ReplayBuffer) -> Design:
    """Return the design for `config`, with the choices that depend on the labels."""
    design = networks.create_design(spec, config)
    if config.kind == "landmarks" and len(replay_buffer) < _MIN_DEMONSTRATION_COUNT:
        raise DaggerError(
            f"learner.kind landmarks needs {_MIN_DEMONSTRATION_COUNT} labels in its first round, "
            f"but there are {len(replay_buffer)}; import more demonstrations, or use chunked"
        )
    prefers_chunked = config.kind in CHUNKED_KINDS or _suits_chunked(config, replay_buffer)
    uses_offsets = prefers_chunked if config.offsets is None else config.offsets
    if not uses_offsets:
        return design
    observations, _, targets = replay_buffer.get_batch(replay_buffer.sample_indices(_SAMPLE_COUNT))
    origins = offsets.find_origins(spec, observations, targets[:, 0])
    if config.offsets and not origins:
        raise DaggerError(
            "learner.offsets is true, but no observed value tracks the action; "
            "observe the commanded positions, or set learner.offsets=false"
        )
    if config.kind == "auto" and prefers_chunked and origins:
        uses_landmarks = has_suitable_cameras(spec) and not config.list_encoder_keys()
        design = (LandmarkPolicy if uses_landmarks else ChunkedPolicy).create_design(spec, config)
    return design.model_copy(update={"origins": origins})


def _suits_chunked(config: LearnerConfig, replay_buffer: ReplayBuffer) -> bool:
    """Return whether the architecture is open, and the labels are mostly demonstrations."""
    if config.kind != "auto" or not all(map(config.has_default, _ENSEMBLE_KEYS)):
        return False
    min_count = max(_MIN_DEMONSTRATION_COUNT, len(replay_buffer) / 2)
    return replay_buffer.count_imported_labels() >= min_count
