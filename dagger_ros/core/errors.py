"""Errors that a user can correct, and helpers that create and format them."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class DaggerError(Exception):
    """A problem with the user's input or environment, shown without a traceback."""


def find_closest_match(word: str, choices: Iterable[str]) -> str:
    """Return the choice with the closest spelling to `word`."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def create_user_code_error(operation: str, error: Exception) -> DaggerError:
    """Describe a failure inside the user's own code, with the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = "" if frame.filename.startswith("<") else f" ({frame.filename}, line {frame.lineno})"
    return DaggerError(f"{operation} failed: {type(error).__name__}: {error}{location}")


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` in the block to an error that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DaggerError(f"{error}; install this package with its `{extra}` extra") from None


def format_error(error: DaggerError | OSError) -> str:
    """Return the message to show for an expected error."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
