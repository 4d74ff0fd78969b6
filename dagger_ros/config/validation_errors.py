"""Formats pydantic's validation errors as messages that name the config keys."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

# Discriminator tags of a key that takes a name or a section. Pydantic adds them to error paths.
NAME_TAG = "<name>"
SECTION_TAG = "<section>"
_MIN_SIMILARITY = 0.7


def format_validation_error(error: ValidationError, schema: type[BaseModel]) -> str:
    """Return one message for each invalid key of a value that was validated against `schema`."""
    return "; ".join(_format_details(details, schema) for details in error.errors())


def _format_details(details: Mapping[str, Any], schema: type[BaseModel]) -> str:
    path = [str(part) for part in details["loc"] if part not in (NAME_TAG, SECTION_TAG)]
    key = ".".join(path)
    if key == "wake_early":
        return "the key 'wake_early' was removed, and nothing replaces it; delete it"
    is_unknown = details["type"] in ("extra_forbidden", "invalid_key")
    if is_unknown and (section := _find_section(schema, path[:-1])):
        return f"unknown key {key!r} ({_suggest_keys(section, path)})"
    if details["type"] == "missing":
        return f"the key '{key}' is missing"
    if details["input"] is None:
        return f"the key '{key}' is blank: give it a value"
    if details["type"] == "value_error" and isinstance(details["input"], dict):
        return f"{key}: {details['ctx']['error']}".removeprefix(": ")
    return f"{key} is {details['input']!r:.80}: {details['msg']}"


def _suggest_keys(section: type[BaseModel], path: Sequence[str]) -> str:
    """Return the key of `section` that `path[-1]` probably means, or else all of its keys."""
    *parents, name = path
    if "." in name:
        return "dots denote nesting only in a top-level key"
    matches = [key for key in _iterate_keys(section) if key.endswith(f".{name}")]
    if len(matches) != 1:
        matches = difflib.get_close_matches(name.lower(), section.model_fields, 1, _MIN_SIMILARITY)
    if matches:
        return f"did you mean {'.'.join([*parents, matches[0]])!r}?"
    location = f"of {'.'.join(parents)!r}" if parents else "at the top level"
    return f"the keys {location} are {', '.join(sorted(section.model_fields))}"


def _iterate_keys(section: type[BaseModel]) -> Iterator[str]:
    """Yield the dotted keys of `section` and its subsections, except those inside collections."""
    for name, field in section.model_fields.items():
        yield name
        if subsection := _find_section(field.annotation, []):
            yield from (f"{name}.{key}" for key in _iterate_keys(subsection))


def _find_section(annotation: Any, path: Sequence[str]) -> type[BaseModel] | None:
    """Return the section class at `path` below the type `annotation`, or None if there is none."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not path:
            return annotation
        return _find_section(annotation.model_fields[path[0]].annotation, path[1:])
    if get_origin(annotation) in (dict, list):  # `path[0]` is an entry's name or index.
        return _find_section(get_args(annotation)[-1], path[1:]) if path else None
    sections = (_find_section(member, path) for member in get_args(annotation))
    return next(filter(None, sections), None)
