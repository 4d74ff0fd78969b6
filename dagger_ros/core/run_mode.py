"""The run mode, which `Config.mode` selects from the settings."""

from enum import StrEnum, auto


class RunMode(StrEnum):
    """Who controls the robot, and whether the run records and trains.

    Attributes:
        TRAIN: A scripted expert or a controller labels the states that the method selects.
        TELEOPERATE: An operator, real or simulated, decides when to intervene.
        SHADOW: A controller drives and is recorded. No command is published.
        DEPLOY: A fixed model drives. Nothing is recorded or trained.
        SUPERVISED_DEPLOY: A deployment in which an operator can intervene.
        COMPARE: A deployment that interleaves several models, and stores only the outcomes.
        SUPERVISED_COMPARE: A comparison in which an operator can intervene.
    """

    TRAIN = auto()
    TELEOPERATE = auto()
    SHADOW = auto()
    DEPLOY = auto()
    SUPERVISED_DEPLOY = auto()
    COMPARE = auto()
    SUPERVISED_COMPARE = auto()

    @property
    def has_operator(self) -> bool:
        """Whether an operator, real or simulated, can take control."""
        return self in (RunMode.TELEOPERATE, RunMode.SUPERVISED_DEPLOY, RunMode.SUPERVISED_COMPARE)

    @property
    def is_deployment(self) -> bool:
        """Whether the models are fixed, so that there is no dataset and no trainer."""
        return self.is_comparison or self in (RunMode.DEPLOY, RunMode.SUPERVISED_DEPLOY)

    @property
    def is_comparison(self) -> bool:
        """Whether the graph was started for a blind comparison."""
        return self in (RunMode.COMPARE, RunMode.SUPERVISED_COMPARE)
