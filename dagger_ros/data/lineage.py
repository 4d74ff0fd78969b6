"""Finds the models that were trained on steps that a later discard or undo hides."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa

from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data.episode_edits import Edit
from dagger_ros.data.visibility import HideEvent, compute_visibility


def apply_visibility(
    rounds: Sequence[RoundMetrics], steps: pa.Table, edits: Sequence[Edit], *, has_base: bool
) -> list[RoundMetrics]:
    """Return `rounds` with every model invalidated that the whole dataset `steps` rules out."""
    return invalidate_models(rounds, compute_visibility(steps, edits).events, has_base=has_base)


def is_outdated(rounds: Sequence[RoundMetrics], edits: Sequence[Edit]) -> bool:
    """Return whether the newest model is invalidated, or was trained before an edit."""
    return bool(rounds) and (rounds[-1].invalidated or rounds[-1].edits < len(edits))


def invalidate_models(
    rounds: Sequence[RoundMetrics], events: Sequence[HideEvent], *, has_base: bool = False
) -> list[RoundMetrics]:
    """Return `rounds` with models trained on hidden steps, and their descendants, invalidated.

    No row names an invalidated model as `driving` or `best`: the newest valid one replaces it,
    or 0 if there is none. Applying the same events again changes nothing.

    Args:
        has_base: Whether version 0 is a valid model, the base policy.
    """
    invalid_models = _find_invalid_models(rounds, events) if events else set()
    if not invalid_models:
        return list(rounds)
    amended_rounds = []
    driving = best = 0
    for row in rounds:
        invalidated = row.model in invalid_models
        accepted = row.accepted and not invalidated
        may_drive = row.is_trainable and not invalidated and (accepted or not has_base)
        if not driving and may_drive:
            # With no valid model to compare it with, a rejection does not stand.
            accepted, driving, best = True, row.model, row.model
        if row.driving and row.driving not in invalid_models:
            driving = row.driving
        if row.best and row.best not in invalid_models:
            best = row.best
        update = {
            "invalidated": invalidated,
            "accepted": accepted,
            "driving": driving,
            "best": best,
        }
        amended_rounds.append(row.model_copy(update=update))
    return amended_rounds


def _find_invalid_models(rounds: Sequence[RoundMetrics], events: Sequence[HideEvent]) -> set[int]:
    step_counts = [row.steps for row in rounds]
    edit_counts = list(accumulate((row.edits for row in rounds), max))
    invalid_models = {row.model for row in rounds if row.invalidated}
    hidden_start_by_round: dict[int, float] = defaultdict(lambda: math.inf)
    for event in events:
        event_round = bisect_right(step_counts, event.step_index)
        if event.edit_number is None:
            hidden_start_by_round[event_round] = min(
                hidden_start_by_round[event_round], event.start_index
            )
        else:
            event_round = bisect_right(edit_counts, event.edit_number)
        if event.first_new_index is not None:
            # Rounds trained after a hidden step was stored or restored, and before the event.
            first_round = max(
                bisect_right(step_counts, event.first_new_index),
                bisect_left(edit_counts, event.visible_from_edit_count),
            )
            invalid_models.update(row.model for row in rounds[first_round:event_round])
    for round_index, row in enumerate(rounds):
        parent = row.parent
        if parent is None:
            parent = _infer_parent(rounds, round_index, hidden_start_by_round[round_index])
        if parent in invalid_models:
            invalid_models.add(row.model)
    return invalid_models


def _infer_parent(rounds: Sequence[RoundMetrics], round_index: int, hidden_start: float) -> int:
    """Return the parent of a format-1 model, whose row does not record one.

    Format 1 continued from the newest finite model that was not rolled back, and whose round
    ended before `hidden_start`, the first index hidden during this round.
    """
    for earlier_index in reversed(range(round_index)):
        row = rounds[earlier_index]
        if math.isfinite(row.loss) and not row.rolled_back and row.steps <= hidden_start:
            return row.model
    return 0
