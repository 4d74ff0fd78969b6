"""Maps an observation to the input keys of a policy server."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dagger_ros.config.base_policy import TASK_SOURCE, BasePolicyConfig
from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.lerobot_keys import STATE_KEY, get_image_key
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import get_sensor_name
from dagger_ros.core.step import Tick
from dagger_ros.core.tasks import normalise_task


class InputMapping:
    """Builds requests as `base_policy.inputs` describes, from every sensor of `spec`."""

    def __init__(self, spec: Spec, config: BasePolicyConfig) -> None:
        self._channels_first = config.channels_first
        self._cameras = {camera.name: camera for camera in spec.all_cameras}
        self._slices: dict[str, slice] = {}
        start = 0
        for part in spec.all_parts:
            self._slices[get_sensor_name(part)] = slice(start, start + part.size)
            start += part.size
        self._inputs: Mapping[str, Any] = config.inputs or self._create_default_inputs()
        self._check_inputs(self._inputs)

    def create_request(self, tick: Tick) -> dict[str, Any]:
        """Return the request for `tick`: float32 vectors, full-size images and the task text."""
        return self._fill_inputs(self._inputs, tick)

    def _create_default_inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {STATE_KEY: list(self._slices)} if self._slices else {}
        inputs |= {get_image_key(camera): name for name, camera in self._cameras.items()}
        return inputs | {"prompt": TASK_SOURCE}

    def _check_inputs(self, inputs: Mapping[str, Any]) -> None:
        for key, source in inputs.items():
            if isinstance(source, dict):
                self._check_inputs(source)
                continue
            is_list = isinstance(source, list)
            choices = [*self._slices] if is_list else [*self._slices, *self._cameras, TASK_SOURCE]
            for name in source if is_list else [source]:
                if name not in choices:
                    raise DaggerError(
                        f"base_policy.inputs gives '{key}' the source '{name}'; expected one of "
                        f"[{', '.join(choices)}]"
                    )

    def _fill_inputs(self, inputs: Mapping[str, Any], tick: Tick) -> dict[str, Any]:
        return {key: self._read_source(source, tick) for key, source in inputs.items()}

    def _read_source(self, source: Any, tick: Tick) -> Any:
        if isinstance(source, dict):
            return self._fill_inputs(source, tick)
        if source == TASK_SOURCE:
            return normalise_task(tick.task)
        if isinstance(source, str) and source in self._cameras:
            return self._read_image(self._cameras[source], tick)
        vector = tick.vector if tick.all_values is None else tick.all_values
        names = source if isinstance(source, list) else [source]
        return np.concatenate([vector[self._slices[name]] for name in names], dtype=np.float32)

    def _read_image(self, camera: Camera, tick: Tick) -> Any:
        """Return uint8 RGB, or depth as float32 metres."""
        image = camera.convert_units(np.asarray(tick.readings[camera.name]))
        if camera.depth:
            image = camera.restore_source(image)
        else:
            image = np.broadcast_to(image[..., :3], (*image.shape[:2], 3))
        return np.moveaxis(image, -1, 0) if self._channels_first else image
