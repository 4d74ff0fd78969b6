"""The `expert` section of the config: input devices, a simulated operator or a controller."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from dagger_ros.config.leader import LeaderConfig
from dagger_ros.config.ros_names import OptionalRosName, RosName
from dagger_ros.config.section import ConfigSection

Control = Annotated[int, Field(ge=0, strict=True)] | str
# The devices that give the motion, while a gamepad, a pedal or the console gives the buttons.
MOTION_DEVICES = frozenset({"leader", "spacemouse"})


class AxisConfig(ConfigSection):
    """The binding of gamepad controls to one value of the action."""

    axis: Control | None = Field(None, description="Name of a stick axis, or an axis index.")
    plus: Control | None = Field(None, description="Trigger or button that increases the value.")
    minus: Control | None = Field(None, description="Trigger or button that decreases the value.")
    scale: float = Field(
        1.0,
        ge=-1,
        le=1,
        description="Multiplier of the deflection. A negative value inverts the axis.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("-"):
            return {"axis": value[1:], "scale": -1}
        return value if isinstance(value, dict) else {"axis": value}


class JoystickConfig(ConfigSection):
    """A gamepad and its bindings. A control is given by name or by index."""

    topic: OptionalRosName = Field(
        "/joy", description="A `sensor_msgs/msg/Joy` topic, or empty for the console alone."
    )
    pad: Literal["xbox", "playstation"] = Field(
        "xbox",
        description="Gamepad layout, `xbox` or `playstation`. It maps control names to indices.",
    )
    driver: Literal["joy_node", "game_controller_node"] = Field(
        "joy_node",
        description="ROS node that reads the gamepad: `joy_node` or `game_controller_node`. Their "
        "indices differ.",
    )
    axes: list[AxisConfig] = Field(
        [],
        description="One binding for each value of the action that no leader drives. The default "
        "is the bundled mapping, or no motion beside a leader or a SpaceMouse.",
    )
    take_over: Control = Field(
        "lb", description="The operator controls the robot while this control is held."
    )
    success: Control | None = Field("a", description="Ends the episode as a success.")
    failure: Control | None = Field("b", description="Ends the episode as a failure.")
    discard: Control | None = Field(
        "x", description="Ends the episode and excludes it from training."
    )
    undo: Control | None = Field("y", description="Excludes the last intervention from training.")
    disarm: Control | None = Field("back", description="Disarms the robot, which stops it.")
    arm: Control | None = Field("start", description="Arms the robot, which allows motion.")
    home: Control | None = Field(None, description="Moves the robot to `robot.home`.")
    dead_zone: float = Field(
        0.05, ge=0, lt=1, description="Deflections below this fraction of full scale are read as 0."
    )
    timeout: float = Field(
        0.3,
        gt=0,
        le=5,
        description="Time in seconds without a Joy message after which the gamepad input is stale.",
    )


class SpaceMouseConfig(ConfigSection):
    """A six-axis mouse. Deflecting it takes over."""

    topic: RosName = Field("/spacenav/joy", description="A `sensor_msgs/msg/Joy` topic.")
    axes: list[AxisConfig] = Field(
        [],
        description="One binding for each value of the action. The axis names are `x`, `y`, `z`, "
        "`rx`, `ry` and `rz`, and buttons are given by index. By default a twist or a pose follows "
        "the axes of the same name, joints take them in order, and buttons 0 and 1 close and open "
        "a gripper.",
    )
    dead_zone: float = Field(
        0.1, ge=0, lt=1, description="Deflections below this fraction of full scale are read as 0."
    )
    full_scale: float = Field(
        0.68, gt=0, description="The reading at full deflection. The default fits `spacenav_node`."
    )
    dwell: float = Field(
        0.1, ge=0, le=5, description="Time in seconds for which a deflection lasts to take over."
    )
    release: float = Field(
        0.5, gt=0, le=60, description="Time in seconds at rest after which control is handed back."
    )
    timeout: float = Field(
        0.3,
        gt=0,
        le=10,
        description="Time in seconds without a message after which the SpaceMouse is silent.",
    )


class OperatorConfig(ConfigSection):
    """A simulated operator."""

    script: str = Field(
        description="`module:name` of the scripted expert that the simulated operator imitates."
    )
    period: float = Field(0.1, gt=0, description="Simulated duration of a tick, in seconds.")
    noise: float = Field(
        0.1, ge=0, le=1, description="Stick noise, as a fraction of full deflection."
    )
    tolerance: float = Field(
        0.4,
        gt=0,
        description="Typical policy error at which it intervenes, in units of full deflection.",
    )


class ControllerConfig(ConfigSection):
    """An existing controller, whose commands are the labels."""

    topics: dict[str, str] = Field(
        {},
        description="The controller's output topic for each key of `robot.actions`, with the same "
        "message type.",
    )
    timeout: float = Field(
        0.5, gt=0, description="Age in seconds after which the controller's command is stale."
    )


class ExpertConfig(ConfigSection):
    """An operator with input devices, a simulated operator, or a controller."""

    joystick: JoystickConfig | None = None
    leader: LeaderConfig | None = None
    spacemouse: SpaceMouseConfig | None = None
    operator: OperatorConfig | None = None
    controller: ControllerConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _require_one_expert(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = {key: value or {} for key, value in values.items()}  # YAML null: defaults.
        if "operator" in values and isinstance(values.setdefault("joystick", {}), dict):
            # Not on /joy, where a real robot on this machine may be subscribed.
            values["joystick"] = {"topic": "/dagger/operator/joy"} | values["joystick"]
        if motion_devices := values.keys() & MOTION_DEVICES:
            if len(motion_devices) > 1 or values.keys() & {"operator", "controller"}:
                raise ValueError(f"{min(motion_devices)} can be combined only with joystick")
            values.setdefault("joystick", {"topic": ""})  # The console gives the buttons.
        has_unknown_keys = not values.keys() <= cls.model_fields.keys()  # Reported by pydantic.
        if not has_unknown_keys and len(values.keys() & {"joystick", "controller"}) != 1:
            raise ValueError("give one of joystick, leader, spacemouse, operator and controller")
        return values

    @model_serializer(mode="wrap")
    def _omit_unused_sections(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value is not None}
