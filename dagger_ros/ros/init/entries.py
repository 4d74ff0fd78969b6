"""The entries of a drafted config, and their form as commented YAML."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_PLAIN_TEXT = re.compile(r"(?!(true|false|null)$)[a-z/_][\w/.]*", re.ASCII | re.IGNORECASE)


class Setting(NamedTuple):
    """One key. A value of None, or None in a list, is a blank that the user must fill in."""

    key: str
    value: Any
    comment: str = ""
    is_enabled: bool = True


class Section(NamedTuple):
    """A key with nested entries. If it is not enabled, it is written as a comment."""

    key: str
    entries: Sequence[Setting | Section]
    comment: str = ""
    is_enabled: bool = True


type Entry = Setting | Section


def format_entries(entries: Sequence[Entry]) -> list[str]:
    """Return the lines of YAML for `entries`. Names from the network stay text."""
    lines = []
    for entry in entries:
        value = entry.value if isinstance(entry, Setting) else None
        line = f"{format_value(entry.key)}:" + ("" if value is None else f" {format_value(value)}")
        if entry.comment:
            line += " # " + entry.comment.encode("unicode_escape").decode()
        children = format_entries(entry.entries) if isinstance(entry, Section) else []
        entry_lines = [line, *(f"  {child}" for child in children)]
        lines += entry_lines if entry.is_enabled else [f"# {text}" for text in entry_lines]
    return lines


def format_value(value: Any) -> str:
    """Return a scalar or a list as YAML."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    is_plain = isinstance(value, str) and _PLAIN_TEXT.fullmatch(value)
    return str(value) if is_plain else json.dumps(value)


def list_blank_keys(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the dotted key of each enabled entry that the user must fill in."""
    for entry in entries:
        if not entry.is_enabled:
            continue
        if isinstance(entry, Section) and any(child.is_enabled for child in entry.entries):
            yield from (f"{entry.key}.{key}" for key in list_blank_keys(entry.entries))
        elif isinstance(entry, Section) or _is_blank(entry.value):
            yield entry.key


def make_keys_unique(sections: Sequence[Section]) -> list[Section]:
    """Return `sections`, with a number after each repeated key."""
    unique: dict[str, Section] = {}
    for section in sections:
        key, number = section.key, 1
        while key in unique:
            number += 1
            key = f"{section.key}_{number}"
        unique[key] = section._replace(key=key)
    return list(unique.values())


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list) and None in value)
