"""The `learner` section of the config."""

from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from dagger_ros.config.architectures import ARCHITECTURES
from dagger_ros.config.section import ConfigSection

MAX_CHUNK = 256
CHUNKED_KINDS = ("chunked", "landmarks")
_ENCODER_KEYS = ("encoder", "spatial_softmax", "edges")


class LearnerConfig(ConfigSection):
    """The policy architecture and its training hyperparameters."""

    kind: str = Field(
        "auto",
        description="Policy architecture: `network`, an ensemble of small networks; `chunked`, "
        "for human demonstrations; `landmarks`, which is `chunked` on pretrained image landmarks; "
        "or `ftrl`, a linear policy whose convex loss is minimised exactly in each round. For a "
        "large import of position commands, `auto` selects `chunked`, or `landmarks` with "
        "cameras. Otherwise it selects `network`, or with a `base_policy`, `corrector`.",
    )
    module: str = Field(
        "",
        description="`module:name` of a custom `torch.nn.Module` that replaces the built-in "
        "network.",
    )
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        [96, 48], min_length=1, max_length=8, description="Width of each hidden layer."
    )
    members: int = Field(
        4, ge=1, le=16, description="Number of ensemble members. The policy outputs their mean."
    )
    differences: int = Field(
        12,
        ge=0,
        le=256,
        description="`network` without cameras: maximum number of pairs of observed values whose "
        "differences are additional inputs. The pairs are selected from the data in each round.",
    )
    history: int = Field(
        1, ge=1, le=64, description="Number of observations in the policy's input window."
    )
    chunk: int = Field(
        1, ge=1, le=MAX_CHUNK, description="Number of actions in each predicted chunk."
    )
    recency: float = Field(
        1.0,
        ge=-1,
        le=50,
        description="Temporal ensembling: the chunks that cover a tick are averaged, each with "
        "exp(`recency`) times the weight of the previous one. Lower values are smoother and add "
        "lag.",
    )
    offsets: bool | None = Field(
        None,
        description="Whether to predict each position in the action as an offset from the "
        "observed position. By default only `chunked` does.",
    )
    task_input: bool = Field(
        True,
        description="Whether a run with several task texts gives the policy its episode's task. "
        "If false, all steps are one task.",
    )
    modes: int = Field(
        1,
        ge=1,
        le=16,
        description="Number of mixture components in the output. 1 disables the mixture.",
    )
    encoder: str = Field(
        "conv",
        pattern=r"^[\w.]+$",
        description="Image encoder: `conv`, a small CNN that is trained with the policy, or the "
        "name of a pretrained timm model, which is frozen.",
    )
    spatial_softmax: bool | None = Field(
        None,
        description="Whether each image encoder ends in a spatial softmax, which outputs "
        "keypoints, instead of a linear layer. By default only `chunked` does.",
    )
    edges: bool | None = Field(
        None,
        description="Whether the `conv` encoder receives edge strengths and log colours, which "
        "depend little on the lighting, instead of raw pixels. By default only `network` does.",
    )
    shift: int = Field(
        1, ge=0, le=64, description="Maximum random shift of training images, in pixels."
    )
    updates: int = Field(40, ge=1, le=1_000_000, description="Number of gradient steps per round.")
    epochs: int = Field(
        200,
        ge=1,
        le=100_000,
        description="`chunked` and `landmarks`: maximum number of passes over each round's new "
        "labels. At most 30,000 labels count. `chunked` divides the number by 4 with cameras, and "
        "`landmarks` pretrains for 30 times this number of updates.",
    )
    camera_effort: int = Field(
        4, ge=1, le=1000, description="Multiplier of `updates` with cameras or `learner.module`."
    )
    batch: int = Field(128, ge=1, le=65_536, description="Batch size. It is halved with cameras.")
    learning_rate: float = Field(
        0.05,
        gt=0,
        description="Learning rate of Muon. It decays within each round, and with the label "
        "count. `learner.module` is trained by AdamW, at 1/25 of this rate.",
    )
    orthogonalise: int = Field(
        2, ge=0, le=10, description="Number of Newton-Schulz iterations per Muon step."
    )
    relevance: float = Field(
        2.0,
        ge=0,
        le=100,
        description="Learning rate of the input gains, relative to Muon's.",
    )
    pruning: float = Field(
        0.03,
        ge=0,
        le=10,
        description="Weight decay of each input's weights, relative to the learning rate.",
    )
    loss: Literal["robust", "squared"] = Field(
        "robust",
        description="Loss for continuous actions: `squared`, or `robust`, the absolute error "
        "without any overshoot that the action limits would clip. `ftrl` always uses the squared "
        "error.",
    )
    features: int = Field(
        256,
        ge=0,
        le=4096,
        description="`ftrl`: number of fixed random features, in addition to the linear ones.",
    )
    regulariser: float = Field(
        0.001,
        gt=0,
        description="`ftrl`: regularisation strength, divided by the square root of the round "
        "count.",
    )
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="Training device: `cpu`, `cuda` or `cuda:N`. `auto` selects an available GPU "
        "for cameras or `learner.module`.",
    )

    @property
    def architecture(self) -> str:
        """The key in `ARCHITECTURES` that these settings select before there is any data."""
        if self.module:
            return "module"
        return "network" if self.kind == "auto" else self.kind

    def has_default(self, key: str) -> bool:
        """Return whether the setting `key` has its default value."""
        return bool(getattr(self, key) == LearnerConfig.model_fields[key].default)

    def list_encoder_keys(self) -> list[str]:
        """Return the settings of the image encoder that differ from their defaults."""
        return [key for key in _ENCODER_KEYS if not self.has_default(key)]

    @field_validator("kind")
    @classmethod
    def _check_kind(cls, kind: str) -> str:
        # The "module" architecture is selected by setting `module`.
        choices = ["auto", *(name for name in ARCHITECTURES if name != "module")]
        if kind not in choices:
            raise ValueError(f"expected {' or '.join(map(repr, choices))}")
        return kind

    @model_validator(mode="after")
    def _check_combination(self) -> LearnerConfig:
        if self.kind == "ftrl" and (self.module or self.modes > 1 or self.chunk > 1):
            raise ValueError("kind ftrl is convex, so it takes no module, modes or chunk")
        if self.module and self.kind not in ("auto", "network"):
            raise ValueError(f"module and kind {self.kind} each select an architecture; remove one")
        if self.kind in CHUNKED_KINDS and not self.has_default("members"):
            raise ValueError(f"kind {self.kind} is a single network; remove members")
        if self.kind == "landmarks" and self.list_encoder_keys():
            keys = ", ".join(self.list_encoder_keys())
            raise ValueError(f"kind landmarks has its own image encoder; remove {keys}")
        if self.module and self.encoder != "conv":
            raise ValueError("a custom module encodes the images itself; remove encoder")
        if self.edges and (self.module or self.kind == "ftrl" or self.encoder != "conv"):
            raise ValueError("edges needs the conv encoder of kind network or chunked")
        if self.spatial_softmax and (self.module or self.kind == "ftrl"):
            raise ValueError("spatial_softmax needs kind network or chunked, and no module")
        return self
