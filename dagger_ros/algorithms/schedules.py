"""Beta schedules: the probability that the expert drives, as a function of the round."""

from dagger_ros.config.schema import Config

# The policy must drive most steps, so that the labelled states follow its own distribution.
_MAX_FADING_BETA = 0.4


def compute_beta(config: Config, round_index: int) -> float:
    """Return the probability that the expert drives a step of round `round_index`."""
    if config.mode.has_operator and config.beta != "always":
        return 0.0
    if config.base_policy:  # It replaces the demonstrations of round 0.
        round_index += 1
    match config.beta:
        case "fading" if round_index:
            initial_beta = min(config.label_share, _MAX_FADING_BETA)
            return initial_beta * min(1, config.beta_rounds / round_index)
        case "fading" | "first":
            return float(round_index == 0)
        case "exponential":
            return config.beta_decay**round_index
        case "linear":
            return max(0.0, 1 - round_index / config.beta_rounds)
        case "always":
            return 1.0
