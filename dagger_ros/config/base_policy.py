"""The `base_policy` setting: a frozen policy that drives, and that the run learns to correct."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    field_validator,
    model_validator,
)

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.section import ConfigSection
from dagger_ros.config.validation_errors import NAME_TAG, SECTION_TAG
from dagger_ros.core.base_policy import CORRECTOR_KIND

# The source of an input that holds the episode's task text.
TASK_SOURCE = "$task"
REPLY_TIMEOUT_SECONDS, TOPIC_TIMEOUT_SECONDS = 10.0, 0.5
_MODEL_SUFFIXES = (".safetensors", ".onnx")
_SERVER_KEYS = ("inputs", "channels_first", "actions_key", "steps")
_UNSUPPORTED_LEARNER_KEYS = ("module", "history", "chunk", "modes", "offsets")


class BasePolicyConfig(ConfigSection):
    """A base policy in another process: a server, or a node that publishes commands."""

    url: str = Field(
        "", description="Address of a server that speaks openpi's protocol, as `ws://HOST:PORT`."
    )
    inputs: dict[str, JsonValue] = Field(
        {},
        description="The server's input keys. Each value is a sensor's name, a list of names to "
        "concatenate, `$task`, or a nested mapping. The default is the keys of a LeRobot export, "
        "and `prompt`.",
    )
    channels_first: bool = Field(
        False, description="Whether the server takes images as (channels, height, width)."
    )
    actions_key: str = Field("actions", description="The key of the actions in a server's reply.")
    steps: int = Field(
        0,
        ge=0,
        description="Number of actions to execute from each of a server's chunks; 0 is all.",
    )
    topics: dict[str, str] = Field(
        {},
        description="The node's output topic for each key of `robot.actions`, with the same "
        "message type.",
    )
    timeout: float | None = Field(
        None,
        gt=0,
        le=600,
        description="Maximum wait in seconds for a server's reply (default 10), or maximum age of "
        "a node's command (default 0.5).",
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0):
            raise ValueError("expected ws://HOST:PORT or wss://HOST:PORT")
        return url

    @model_validator(mode="after")
    def _check_kind(self) -> BasePolicyConfig:
        if bool(self.url) == bool(self.topics):
            raise ValueError("give either url or topics")
        for key in _SERVER_KEYS:
            if self.topics and getattr(self, key) != BasePolicyConfig.model_fields[key].default:
                raise ValueError(f"{key} applies to a server, not to topics; remove it")
        _check_inputs(self.inputs)
        return self


def _check_inputs(inputs: Mapping[str, JsonValue]) -> None:
    for key, source in inputs.items():
        if isinstance(source, dict):
            _check_inputs(source)
            continue
        names = source if isinstance(source, list) else [source]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(
                f"inputs.{key} is {source!r:.80}; expected a sensor's name, a list of names, "
                f"{TASK_SOURCE} or a mapping"
            )


def _expand_shorthand(value: Any) -> Any:
    if isinstance(value, str) and "://" in value:
        return {"url": value}
    return "" if value is None else value


BasePolicySetting = Annotated[
    Annotated[str, Tag(NAME_TAG)] | Annotated[BasePolicyConfig, Tag(SECTION_TAG)],
    Discriminator(lambda value: NAME_TAG if isinstance(value, str) else SECTION_TAG),
    BeforeValidator(_expand_shorthand),
]


def is_import_name(setting: str) -> bool:
    """Return whether a `base_policy` text names a callable, rather than a model file."""
    has_model_suffix = PurePath(setting).suffix.lower() in _MODEL_SUFFIXES
    return setting.startswith("<") or (":" in setting and not has_model_suffix)


def is_topic_base(setting: str | BasePolicyConfig) -> bool:
    """Return whether the base policy is a node, which reads the robot's sensors itself."""
    return isinstance(setting, BasePolicyConfig) and bool(setting.topics)


def describe_base_policy(setting: str | BasePolicyConfig) -> str:
    """Return what identifies a base policy in a run. Its address and directory may change."""
    if isinstance(setting, BasePolicyConfig):
        return "a server" if setting.url else "a node"
    return PurePath(setting).name or "none"


def apply_base_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Return a config's raw `values`, with the settings that a base policy implies."""
    if not values.get("base_policy"):
        return values
    if values.get("rate"):
        # Each step that a scripted expert drove would void a slow base's chunk, and hold the robot.
        values = {"beta": "first"} | values
    learner = values.get("learner", {})
    if not isinstance(learner, dict) or learner.get("kind", "auto") not in ("auto", "network"):
        return values
    return values | {"learner": learner | {"kind": CORRECTOR_KIND}}


def check_base_policy(
    setting: str | BasePolicyConfig, learner: LearnerConfig, *, has_robot: bool
) -> None:
    """Raise ValueError if the other settings of a config do not suit its `base_policy`."""
    if not setting:
        if learner.kind == CORRECTOR_KIND:
            raise ValueError("the model is a corrector, so the key 'base_policy' is required")
        return
    if learner.kind != CORRECTOR_KIND:
        raise ValueError("base_policy selects the corrector's architecture; remove learner.kind")
    for key in _UNSUPPORTED_LEARNER_KEYS:
        if not learner.has_default(key):
            raise ValueError(
                f"the corrector of base_policy maps one observation to one action; remove "
                f"learner.{key}"
            )
    if is_topic_base(setting) and not has_robot:
        raise ValueError("base_policy.topics needs a real 'robot', whose actions name the topics")
