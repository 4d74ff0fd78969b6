"""Validates the models of a comparison, and identifies them by their contents."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dagger_ros.config.schema import Config
from dagger_ros.core.comparison import MAX_EPISODE_COUNT, MAX_MODEL_COUNT, ComparisonRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.model_names import BASE_MODEL, BASE_NAME, format_model
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.spec import Spec
from dagger_ros.core.tasks import require_known_task
from dagger_ros.data import layout, model_checksum
from dagger_ros.data.comparisons.store import Candidate
from dagger_ros.data.migrations import migrate_model_spec

if TYPE_CHECKING:
    from dagger_ros.data.run import Run


def create_candidates(run: Run, request: ComparisonRequest, task: str) -> list[Candidate]:
    """Return the candidates of `request`, or raise if they cannot be compared."""
    models = sorted(request.models)
    if len(set(models)) < len(models):
        raise DaggerError("a model is given twice; a comparison takes different models")
    if not 2 <= len(models) <= MAX_MODEL_COUNT:
        raise DaggerError(
            f"a comparison takes 2 to {MAX_MODEL_COUNT} models, but got {len(models)}"
        )
    if not len(models) <= request.episodes <= MAX_EPISODE_COUNT:
        raise DaggerError(
            f"episodes is the total for all {len(models)} models, so it must be between "
            f"{len(models)} and {MAX_EPISODE_COUNT}; got {request.episodes}"
        )
    candidates = [
        Candidate(
            name=format_model(model),
            model=model,
            digest=_compute_digest(run.get_verified_model_path(model)),
        )
        for model in models
    ]
    first_spec = _read_spec(run, models[0])
    for model in models:
        _require_observations(run, model, first_spec, format_model(models[0]))
        if task and not run.has_base_policy():
            require_known_task(_read_header(run, model).get("design", {}).get("tasks", ()), task)
    return candidates


def create_live_candidates(run: Run, request: ComparisonRequest, config: Config) -> list[Candidate]:
    """Return the candidates of a comparison that interrupts training under `config`."""
    if config.fleet:
        raise DaggerError("a comparison runs on one robot: use `dagger-ros compare`, not a fleet")
    if config.mode is RunMode.SHADOW:
        raise DaggerError("method shadow never moves the robot, so it cannot compare models")
    candidates = create_candidates(run, request, config.task)
    _require_observations(run, request.models[0], run.spec, "the run now has")
    return candidates


def _require_observations(run: Run, model: int, spec: Spec, spec_owner: str) -> None:
    """Raise unless a model takes the observations of `spec`."""
    if not _read_spec(run, model).has_same_observations(spec):
        raise DaggerError(
            f"{format_model(model)} takes other observations or another image size than "
            f"{spec_owner}, and the robot cannot alternate between them"
        )


def create_deployed_candidate(directory: Path, model: str) -> Candidate:
    """Return the candidate of the setting `model`. It has a version if the run has that file."""
    if model == BASE_NAME:
        return Candidate(name=format_model(BASE_MODEL), model=BASE_MODEL, digest="")
    path = Path(model).expanduser()
    digest = _compute_digest(path)
    version = (model_checksum.read_model_header(path) or {}).get("version")
    if isinstance(version, int):
        stored_path = layout.get_model_path(directory, version)
        if stored_path.is_file() and _compute_digest(stored_path) == digest:
            return Candidate(name=format_model(version), model=version, digest=digest)
    name = "".join(char if char.isprintable() else "?" for char in path.name)
    return Candidate(name=name, model=None, digest=digest)


def _read_spec(run: Run, model: int) -> Spec:
    header = _read_header(run, model)
    spec = Spec.model_validate(header["spec"])
    return spec if header["format"] > 1 else migrate_model_spec(spec, run.get_model_path(model))


def _read_header(run: Run, model: int) -> dict[str, Any]:
    header = model_checksum.read_model_header(run.get_model_path(model))
    assert header
    return header


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
