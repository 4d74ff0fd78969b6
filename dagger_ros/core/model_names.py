"""How users name a run's models: by version, or `base` for the untouched base policy."""

from collections.abc import Sequence

from dagger_ros.core.errors import DaggerError

BASE_MODEL = 0
BASE_NAME = "base"
_MAX_DIGIT_COUNT = 9


def parse_model_name(name: str) -> int:
    """Return the version that a command-line argument names."""
    if name == BASE_NAME:
        return BASE_MODEL
    if not (name.isdecimal() and len(name) <= _MAX_DIGIT_COUNT):
        raise DaggerError(
            f"expected a model's number, such as 8, or `{BASE_NAME}`; got {name!r:.80}"
        )
    return int(name)


def format_model(version: int) -> str:
    """Return the name of a model in a sentence."""
    return "the base" if version == BASE_MODEL else f"model {version}"


def format_models(versions: Sequence[int]) -> str:
    """Return the name of one or more trained models, given in ascending order."""
    if len(versions) == 1:
        return format_model(versions[0])
    if len(versions) > 2 and versions[-1] - versions[0] == len(versions) - 1:
        return f"models {versions[0]} to {versions[-1]}"
    return f"models {', '.join(map(str, versions[:-1]))} and {versions[-1]}"
