"""The messages and the results of a comparison of models on the robot."""

from dagger_ros.core.record import Record

DEFAULT_EPISODE_COUNT = 100
MAX_EPISODE_COUNT = 100_000
MAX_MODEL_COUNT = 20


class SuccessRate(Record):
    """A success count, with a 95% interval of the rate that is valid under any stopping rule."""

    successes: int
    episodes: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.successes}/{self.episodes} succeeded, {self.rate:.0%} "
            f"({self.low:.0%} to {self.high:.0%})"
        )


class ModelScore(Record):
    """One model's episodes in a comparison.

    Attributes:
        model: Its version in the run, or None for a deployed file that is not one of the run's.
        success: None before its first counted episode.
        takeovers: The episodes that failed by a takeover.
        discards: The episodes that were discarded or interrupted, and then repeated.
    """

    name: str
    model: int | None
    success: SuccessRate | None
    takeovers: int
    discards: int


class ComparisonResult(Record):
    """A comparison so far, or with one model, the tally of a deployment.

    Attributes:
        started: In ISO 8601.
        episodes: The stored episodes that have an outcome. `scores` covers complete blocks only.
        planned_episodes: None for a tally, which has no end.
        seconds: The duration of all stored episodes.
        winner: The version of the model that beats every other, if the test has decided that.
    """

    number: int
    started: str
    task: str
    episodes: int
    planned_episodes: int | None
    seconds: float
    is_finished: bool
    scores: tuple[ModelScore, ...]
    winner: int | None
    verdict: str


class Trial(Record):
    """The next episode of a comparison, without the identity of its model.

    Attributes:
        token: A random positive number, which tags the episode's model, ticks and reports.
        seed: The seed of a simulation's scene, which is the same within a block.
    """

    token: int
    seed: int


class TrialReport(Record):
    """The robot's account of a trial. A later report with the same token replaces it.

    Attributes:
        success: None if the episode does not count. After a takeover it is ignored.
        has_ended: False for the report of a takeover in an episode that continues.
    """

    token: int
    success: bool | None = None
    takeover: bool = False
    steps: int = 0
    seconds: float = 0.0
    has_ended: bool = False


class ComparisonStatus(Record):
    """What any node, and the operator, may know of the current or the last comparison.

    Attributes:
        is_blind: False for the tally of a deployment.
        result: None while a blind comparison runs.
    """

    is_running: bool = False
    is_blind: bool = True
    names: tuple[str, ...] = ()
    episodes: int = 0
    planned_episodes: int | None = None
    trial: Trial | None = None
    result: ComparisonResult | None = None


class ComparisonRequest(Record):
    """The arguments of a comparison.

    Attributes:
        episodes: The maximum for all models together.
        new: Whether to start again, instead of continuing a stored comparison of these models.
    """

    models: tuple[int, ...] = ()
    episodes: int = DEFAULT_EPISODE_COUNT
    new: bool = False
