"""The metadata that checkpoints and ONNX files share."""

from pathlib import Path
from typing import Any

from pydantic import Field

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec
from dagger_ros.data.migrations import migrate_model_spec
from dagger_ros.policies.policy import Design

FORMAT = 2


class ModelHeader(Record):
    """Describes the model in a file.

    Attributes:
        version: The model's number in its run.
        constant_actions: As in `Policy`.
    """

    format: int = FORMAT
    version: int
    spec: Spec
    design: Design
    constant_actions: dict[int, float] = Field(default_factory=dict)


def parse_header(fields: dict[str, Any], path: Path, name: str) -> ModelHeader:
    """Validate the JSON header of the model at `path`, and migrate its spec.

    Args:
        name: Identifies the model in error messages.
    """
    file_format = fields.get("format", 1)  # A format-1 ONNX file has no such field.
    if file_format > FORMAT:
        raise DaggerError(f"{name} needs a newer dagger_ros: it has format {file_format}")
    spec = Spec.model_validate(fields["spec"])
    if file_format == 1:
        spec = migrate_model_spec(spec, path)
    return ModelHeader.model_validate(fields | {"format": file_format, "spec": spec})
