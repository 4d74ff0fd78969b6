"""Detects invisible characters that a YAML parser would read as part of a key or a value."""

import re
import unicodedata

from dagger_ros.core.errors import DaggerError

# Printable according to Unicode, but rendered blank: fillers, blank Braille, variation selectors.
_BLANK_GLYPHS = re.compile(r"[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
# Quoted scalars and comments match first, which excludes their contents from `character`.
_TOKEN = re.compile(
    r"""
    (?<![^\s\[{,:]) (?: "(?:[^"\\]|\\[\s\S])*" | '(?:[^']|'')*' )
    | (?<![^ \t\r\n]) \#[^\r\n]*
    | (?P<character>[^\t\r\n -~])
    """,
    re.VERBOSE,
)
_REST_OF_KEY = re.compile(r"[^\r\n:,#]{0,1024}:(?:\s|$)")  # YAML limits a key to 1024 characters.


def is_invisible(character: str) -> bool:
    """Return whether `character` is a control, format or blank character other than a space."""
    return not character.isprintable() or bool(_BLANK_GLYPHS.match(character))


def reject_invisible_characters(text: str, source_name: str) -> None:
    """Raise DaggerError for an invisible character outside comments, quotes and free text."""
    for match in _TOKEN.finditer(text):
        character = match["character"]
        if not character or not is_invisible(character) or _is_in_free_text(text, match.start()):
            continue
        lines = re.split(r"\r\n?|\n", text[: match.end()])
        name = unicodedata.name(character, "control character").lower()
        remedy = "replace it with a space" if character.isspace() else "delete it"
        raise DaggerError(
            f"{source_name}, line {len(lines)}: invisible character U+{ord(character):04X} "
            f"({name}) in column {len(lines[-1])}; {remedy}, or quote the value that needs it"
        )


def _is_in_free_text(text: str, index: int) -> bool:
    """Return whether `text[index]` separates the words of a value, or joins non-ASCII letters."""
    previous = text[index - 1 : index]
    following = text[index + 1 : index + 2]
    if not (previous.isalnum() and following.isalnum()) or _REST_OF_KEY.match(text, index):
        return False
    return text[index].isspace() or not previous.isascii()
