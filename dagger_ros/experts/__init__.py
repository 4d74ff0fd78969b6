"""Scripted experts, which label each observation with an action."""

from collections.abc import Callable
from typing import Any


def privileged[ExpertT: Callable[..., Any]](expert: ExpertT) -> ExpertT:
    """Mark an expert as taking `env.privileged_state()` in place of the observation."""
    expert.privileged = True  # type: ignore[attr-defined]
    return expert
