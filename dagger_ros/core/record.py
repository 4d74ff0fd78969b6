"""The base class of the values that are stored or sent."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable value that is serialised as standard JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings", protected_namespaces=())
