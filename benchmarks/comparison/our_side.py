"""A run of this package, through its Python API and with its run directory on disk."""

import tempfile
from contextlib import suppress

import pyarrow as pa

from benchmarks.comparison.evaluator import RunEvaluator
from dagger_ros import load_policy, train


class _EarlyStopError(Exception):
    """Raised from `on_round` to end a run that has reached the target score."""


def main() -> None:
    """Train, and write the result.

    The job's `evaluates_checkpoints` enables an evaluation after each round. Its
    `final_episode_share` is the share of the confirmation episodes that score the final model;
    with 0, the run stops at the target score.
    """
    pa.array([0])  # Its first use imports pandas, if that is installed.
    evaluator = RunEvaluator()
    job = evaluator.job
    scores_final_model = job["final_episode_share"] > 0

    def on_round(_: object) -> None:
        if job["evaluates_checkpoints"]:
            evaluator.evaluate_checkpoint(lambda: load_policy(run_directory))
        if evaluator.target_crossing and not scores_final_model:
            raise _EarlyStopError

    with tempfile.TemporaryDirectory() as run_directory, suppress(_EarlyStopError):
        options = {"seed": job["seed"], "run": run_directory, "on_round": on_round}
        evaluator.start_timers()
        result = train(evaluator.env, evaluator.query_expert, **job["settings"], **options)
    evaluator.write_result(result.policy if scores_final_model else None)


if __name__ == "__main__":
    main()
