"""Scores the stored episodes of a comparison, and states what they show."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.comparison import ComparisonResult, ModelScore
from dagger_ros.data.comparisons import statistics, store
from dagger_ros.data.comparisons.store import Attempt, StoredComparison


def list_comparisons(directory: Path) -> list[ComparisonResult]:
    """Return the results of a run directory's comparisons and tallies, oldest first."""
    return [compute_result(comparison) for comparison in store.read_comparisons(directory)]


def count_complete_blocks(attempts: Sequence[Attempt], candidate_count: int) -> int:
    """Return the number of leading blocks in which every candidate has an outcome."""
    counts = Counter(attempt.block for attempt in attempts if attempt.success is not None)
    return next(block for block in range(len(counts) + 1) if counts[block] < candidate_count)


def compute_result(comparison: StoredComparison) -> ComparisonResult:
    """Score the complete blocks. An incomplete one would reveal which model drives next."""
    plan = comparison.plan
    attempts = list(comparison.attempts.values())
    names = [candidate.name for candidate in plan.candidates]
    block_count = count_complete_blocks(attempts, len(names))
    outcomes = np.zeros((block_count, len(names)), bool)
    takeover_counts: Counter[int] = Counter()
    discard_counts: Counter[int] = Counter()
    for attempt in (attempt for attempt in attempts if attempt.block < block_count):
        if attempt.success is None:
            discard_counts[attempt.candidate] += 1
        else:
            outcomes[attempt.block, attempt.candidate] = attempt.success
            takeover_counts[attempt.candidate] += attempt.takeover
    scores = tuple(
        ModelScore(
            name=candidate.name,
            model=candidate.model,
            success=statistics.estimate_success_rate(int(outcomes[:, index].sum()), block_count),
            takeovers=takeover_counts[index],
            discards=discard_counts[index],
        )
        for index, candidate in enumerate(plan.candidates)
    )
    beats = statistics.find_decided_pairs(outcomes).any(axis=0)
    winner_index = _find_winner_index(beats)
    episode_count = sum(attempt.success is not None for attempt in attempts)
    is_complete = plan.planned_episodes is not None and outcomes.size >= plan.planned_episodes
    return ComparisonResult(
        number=comparison.number,
        started=plan.started,
        task=plan.task,
        episodes=episode_count,
        planned_episodes=plan.planned_episodes,
        seconds=sum(attempt.seconds for attempt in attempts),
        is_finished=is_complete or winner_index is not None,
        scores=scores,
        winner=None if winner_index is None else plan.candidates[winner_index].model,
        verdict=_format_verdict(scores, beats, winner_index),
    )


def format_result(result: ComparisonResult) -> str:
    """Return the result as lines for a terminal."""
    if len(result.scores) == 1:
        return f"Tally {result.number}: {result.verdict}"
    lines = [f"Comparison {result.number}, after {result.episodes} episodes: {result.verdict}"]
    name_width = max(len(score.name) for score in result.scores)
    lines += [f"  {score.name:<{name_width}}  {_format_score(score)}" for score in result.scores]
    counted_count = sum(score.success.episodes for score in result.scores if score.success)
    if uncounted_count := result.episodes - counted_count:
        lines.append(f"  Stored, and counted once the block is complete: {uncounted_count}")
    return "\n".join(lines)


def format_finished_notice(result: ComparisonResult) -> str:
    """Return why a finished comparison does not start again."""
    remedy = "start a new one" if result.winner is not None else "allow more episodes"
    return (
        f"comparison {result.number} of these models finished after {result.episodes} episodes "
        f"({result.verdict}); {remedy}"
    )


def _format_score(score: ModelScore) -> str:
    if score.success is None:
        return "no counted episode"
    return f"{score.success}; takeovers: {score.takeovers}, discards: {score.discards}"


def _find_winner_index(beats: NDArray[np.bool_]) -> int | None:
    if len(beats) < 2:
        return None
    indices = np.flatnonzero(beats.sum(axis=1) == len(beats) - 1)
    return int(indices[0]) if len(indices) else None


def _format_verdict(
    scores: Sequence[ModelScore], beats: NDArray[np.bool_], winner_index: int | None
) -> str:
    if len(scores) == 1:
        return f"{scores[0].name}: {_format_score(scores[0])}"
    names = [score.name for score in scores]
    findings = [
        f"{name} beats {' and '.join(compress(names, row))}"
        for name, row in zip(names, beats, strict=True)
    ]
    if winner_index is not None:
        return findings[winner_index]
    decided_findings = [text for text, row in zip(findings, beats, strict=True) if row.any()]
    return "; ".join(["not decided", *decided_findings])
