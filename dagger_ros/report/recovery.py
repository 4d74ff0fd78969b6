"""A recoverability measurement as text, for the terminal and the report."""

from dagger_ros.theory.recovery import TOLERANCE, Recoverability


def describe_recoverability(result: Recoverability) -> list[str]:
    """Return paragraphs that state the measurement and its limitations."""
    action_text = ", ".join(f"{value:.3g}" for value in result.worst_action)
    # The rule of three: the 95% upper bound on the probability of an event never observed.
    unobserved_share = min(1, 3 / result.probes)
    paragraphs = [
        f"One wrong action changes the return by up to {result.max_advantage}, which estimates "
        f"max|A*|: the action ({action_text}) at step {result.worst_step}. The expert's total "
        f"return is {result.expert_value}, discounted by {result.gamma:g}.",
        f"A sampled maximum is a lower estimate. With {result.probes} probes, up to "
        f"{unobserved_share:.0%} of such mistakes could cost more, at 95% confidence.",
        _describe_fatal_phases(result),
        _describe_mistake_cost(result),
    ]
    if result.bound is None:
        return paragraphs
    is_vacuous = result.bound >= result.most_to_lose
    comparison = "is above that, so it says nothing" if is_vacuous else "is below that"
    return [
        *paragraphs,
        f"Model {result.model} has a discounted error rate of {result.error}, and its measured gap "
        f"is {result.gap}. The resulting bound is {result.bound:.3g}. A policy with no reward "
        f"would lose about {result.most_to_lose:.3g}; the bound {comparison}.",
        f"A continuous action is an error if it deviates by over {TOLERANCE:.0%} of its range; the "
        "bound assumes that smaller deviations have no cost. Networks lie outside the convexity "
        "assumption, so their error is not guaranteed to decrease.",
    ]


def _describe_fatal_phases(result: Recoverability) -> str:
    ranges = [
        f"{phase.start:.0%} to {phase.end:.0%} ({phase.fatal} of {phase.probes})"
        for phase in result.phases
        if phase.fatal
    ]
    if not ranges:
        return "The expert recovered from every mistake."
    return f"The expert could not recover in these parts of the episode: {'; '.join(ranges)}."


def _describe_mistake_cost(result: Recoverability) -> str:
    if result.max_advantage.value > result.most_to_lose / 2:
        return (
            "One mistake can cost most of the return. Where such mistakes are common, DAgger's "
            "guarantee is no better than cloning's."
        )
    return "One mistake costs a small part of the return, which is when DAgger outperforms cloning."
