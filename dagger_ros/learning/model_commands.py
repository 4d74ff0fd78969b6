"""Pins a model, rolls one back, and reverses either, on a live or a stopped run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import (
    Rollback,
    RoundMetrics,
    get_driving_model,
    get_pinned_model,
    get_revision,
)
from dagger_ros.core.model_names import BASE_MODEL, format_model, format_models
from dagger_ros.data import episode_edits, lineage, metrics_file, review, visibility
from dagger_ros.data.run import Run

MODEL_COMMANDS = ("pin", "unpin", "rollback", "restore")


class _Amendment(NamedTuple):
    rounds: list[RoundMetrics]
    acknowledgement: str


def apply_model_command(
    run: Run, name: str, model: int | None, read: review.RunReader = review.read_steps_and_edits
) -> str:
    """Execute one of `MODEL_COMMANDS`, and return its acknowledgement.

    A repeated command changes nothing. A running trainer follows the stored change.

    Args:
        model: The version that the command applies to. Only `unpin` may omit it.
        read: Returns the current steps and edits.

    Raises:
        DaggerError: If the command does not apply to that model.
    """
    with episode_edits.lock_edits(run.path):
        run = Run(run.path)  # A recovery may have run, or been interrupted, during the wait.
        events = visibility.compute_visibility(*read(run)).events
        has_base = run.has_base_policy()
        with metrics_file.lock_metrics(run.path):
            rounds = lineage.invalidate_models(run.read_rounds(), events, has_base=has_base)
            return store_model_command(run, rounds, name, model)


def store_model_command(run: Run, rounds: list[RoundMetrics], name: str, model: int | None) -> str:
    """Like `apply_model_command`, for a caller that holds `lock_metrics` and the current rounds."""
    if name not in MODEL_COMMANDS:
        raise DaggerError(f"the commands are {', '.join(MODEL_COMMANDS)}; got {name!r}")
    if name == "unpin":
        amendment = _unpin_model(rounds, model)
    elif model is None:
        raise DaggerError(f"'{name}' needs the number of a model")
    elif name == "pin":
        amendment = _pin_model(run, rounds, model)
    elif name == "rollback":
        amendment = _roll_back_model(run, rounds, model)
    else:
        amendment = _restore_model(run, rounds, model)
    if amendment.rounds != rounds:
        if driving := get_driving_model(amendment.rounds):
            run.get_verified_model_path(driving)
        run.replace_rounds(_update_rows(amendment.rounds, revision=get_revision(rounds) + 1))
    return amendment.acknowledgement


def roll_back(
    rounds: Sequence[RoundMetrics], model: int, *, has_base: bool = False
) -> list[RoundMetrics]:
    """Return the rounds with `model` and all later ones excluded, and its predecessor driving."""
    if not (has_base or (model > 1 and rounds[model - 2].driving)):
        raise DaggerError("there is no earlier model to roll back to")
    amended_rounds = list(rounds[: model - 1])
    for row in rounds[model - 1 :]:
        if not (row.rolled_back or row.superseded):
            row = mark_rolled_back(row, model)
        amended_rounds.append(inherit_selection(row, amended_rounds))
    return amended_rounds


def mark_rolled_back(row: RoundMetrics, target: int) -> RoundMetrics:
    """Return `row` with its model excluded by the rollback of model `target`."""
    rollback = Rollback(target=target, accepted=row.accepted, driving=row.driving, best=row.best)
    return row.model_copy(update={"accepted": False, "rolled_back": True, "rollback": rollback})


def inherit_selection(row: RoundMetrics, earlier_rounds: Sequence[RoundMetrics]) -> RoundMetrics:
    """Return `row` with the `driving` and `best` models of the preceding round."""
    driving = earlier_rounds[-1].driving if earlier_rounds else 0
    best = earlier_rounds[-1].best if earlier_rounds else 0
    return row.model_copy(update={"driving": driving, "best": best})


def _pin_model(run: Run, rounds: list[RoundMetrics], model: int) -> _Amendment:
    if model != BASE_MODEL or not run.has_base_policy():
        row = run.get_model_round(rounds, model)
        _require_current_view(row)
        if row.invalidated:
            raise DaggerError(f"model {model} was trained on hidden steps, so it cannot be pinned")
        if row.rolled_back:
            raise DaggerError(
                f"model {model} is rolled back; restore it first, in the console or with "
                f"`dagger-ros rollback RUN {model} --undo`"
            )
        if not row.is_trainable:
            raise DaggerError(f"model {model} has no finite loss, so it cannot be pinned")
    elif not rounds:
        raise DaggerError("the run has no trained model yet, so the base drives already")
    return _Amendment(
        _update_rows(rounds, pinned=model),
        f"pinned {format_model(model)}: it is the run's best, and drives until it is unpinned",
    )


def _unpin_model(rounds: list[RoundMetrics], model: int | None) -> _Amendment:
    pinned = get_pinned_model(rounds)
    if pinned is None:
        return _Amendment(rounds, "no model is pinned")
    if model is not None and model != pinned:
        raise DaggerError(f"{format_model(pinned)} is pinned, not {format_model(model)}")
    amended_rounds = _update_rows(rounds, pinned=None)
    return _Amendment(
        amended_rounds, f"unpinned {format_model(pinned)}; {_format_driver(amended_rounds)}"
    )


def _roll_back_model(run: Run, rounds: list[RoundMetrics], model: int) -> _Amendment:
    has_base = run.has_base_policy()
    if model == BASE_MODEL and (has_base or not rounds):
        raise DaggerError("there is no earlier model to roll back to")
    row = run.get_model_round(rounds, model)
    _require_current_view(row)
    if row.rolled_back:
        return _Amendment(rounds, f"model {model} is already rolled back; {_format_driver(rounds)}")
    if row.invalidated:
        raise DaggerError(
            f"model {model} was trained on hidden steps and is already excluded; "
            f"{_format_driver(rounds)}"
        )
    amended_rounds = roll_back(rounds, model, has_base=has_base)
    successor = format_model(get_driving_model(amended_rounds))
    acknowledgement = f"rolled back from model {model} to {successor}"
    if later_models := _list_excluded_models(amended_rounds, model)[1:]:
        acknowledgement += f", which also excludes {format_models(later_models)}"
    return _Amendment(amended_rounds, acknowledgement)


def _restore_model(run: Run, rounds: list[RoundMetrics], model: int) -> _Amendment:
    """Reverse the rollback that excluded `model`, for every model that it excluded."""
    named_row = run.get_model_round(rounds, model)
    _require_current_view(named_row)
    if not named_row.rolled_back:
        return _Amendment(rounds, f"model {model} is not rolled back; {_format_driver(rounds)}")
    # Format 1 does not record which models one rollback excluded.
    rollback = named_row.rollback
    restored_models = _list_excluded_models(rounds, rollback.target) if rollback else [model]
    amended_rounds = rounds[: restored_models[0] - 1]
    for row in rounds[len(amended_rounds) :]:
        if row.model in restored_models:
            row = _clear_rollback(row, amended_rounds)
        elif not row.accepted:
            row = inherit_selection(row, amended_rounds)
        amended_rounds.append(row)
    acknowledgement = f"restored {format_models(restored_models)}; {_format_driver(amended_rounds)}"
    return _Amendment(amended_rounds, acknowledgement)


def _clear_rollback(row: RoundMetrics, earlier_rounds: list[RoundMetrics]) -> RoundMetrics:
    """Return `row` with its selection from before the rollback, as far as that is still valid."""
    saved = row.rollback or Rollback(
        target=row.model, accepted=True, driving=row.model, best=row.model
    )
    accepted = saved.accepted and not row.invalidated and math.isfinite(row.loss)
    row = inherit_selection(row, earlier_rounds)
    row = row.model_copy(update={"accepted": accepted, "rolled_back": False, "rollback": None})
    accepted_models = {item.model for item in (*earlier_rounds, row) if item.accepted}
    selection = {"driving": saved.driving, "best": saved.best}
    return row.model_copy(
        update={key: model for key, model in selection.items() if model in accepted_models}
    )


def _list_excluded_models(rounds: Sequence[RoundMetrics], target: int) -> list[int]:
    return [row.model for row in rounds if row.rollback and row.rollback.target == target]


def _update_rows(rounds: Sequence[RoundMetrics], **fields: int | None) -> list[RoundMetrics]:
    """Set `fields` in every row of the current view, so that a lost row does not lose them."""
    return [row if row.superseded else row.model_copy(update=fields) for row in rounds]


def _require_current_view(row: RoundMetrics) -> None:
    if row.superseded:
        raise DaggerError(
            f"model {row.model} was trained under earlier training choices; return to them with "
            "`dagger-ros fit` first"
        )


def _format_driver(rounds: Sequence[RoundMetrics]) -> str:
    driving = get_driving_model(rounds)
    return f"model {driving} drives next" if driving else "no trained model drives"
