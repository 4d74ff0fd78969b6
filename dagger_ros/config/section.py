"""The base class of all config sections."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class ConfigSection(BaseModel):
    """An immutable section that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_bool_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float):
            raise ValueError("expected a number")
        return value
