"""The user's own `torch.nn.Module` as an architecture. docs/policies.md gives its interface."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from dagger_ros.core.errors import DaggerError, create_user_code_error
from dagger_ros.core.spec import Spec
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy


class UserModulePolicy(TrainablePolicy):
    """An ensemble with one instance of `learner.module` for each member."""

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        if options.module_factory is None:
            raise DaggerError(
                "the model uses your own torch module, which only you can name: set "
                "learner.module, or pass `module=` to load_policy"
            )
        image_shapes = {}
        for camera in spec.cameras:
            height, width, channels = camera.shape
            image_shapes[camera.name] = (design.history, channels, height, width)
        try:
            self.members = nn.ModuleList(
                options.module_factory((design.history, spec.size), image_shapes, self.output_size)
                for _ in range(design.members)
            )
        except Exception as error:
            raise create_user_code_error("making learner.module", error) from error
        if options.seed is not None:
            self._validate_members()

    @classmethod
    def is_compute_heavy(cls, spec: Spec) -> bool:
        """Return True, since the module's size is unknown."""
        return True

    def disable_autograd(self) -> AbstractContextManager[object]:
        """Avoid inference mode, whose restrictions the user's code may not satisfy."""
        return torch.no_grad()

    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Call each member, and check the shape of its result."""
        spec, history = self.spec, self.design.history
        windows = inputs.unflatten(-1, (history, spec.size)).expand(self.design.members, -1, -1, -1)
        images = {
            camera.name: frames.unflatten(0, (-1, history)).contiguous() / 255
            for camera, frames in zip(spec.cameras, image_features, strict=True)
        }
        try:
            outputs = [member(windows[index], images) for index, member in enumerate(self.members)]
        except Exception as error:
            raise create_user_code_error("learner.module", error) from error
        _check_output(outputs[0], (inputs.shape[-2], self.output_size))
        return torch.stack(outputs)

    def _transform_window(self, observations: Tensor) -> Tensor:
        return observations

    @torch.no_grad()
    def _validate_members(self) -> None:
        """Run one batch, to fail before the robot moves and to materialise lazy layers."""
        self.eval()
        pixels = torch.zeros(2 * self.design.history, self.spec.pixel_count)
        self(torch.zeros(2, self.input_size), self.encode_images(pixels))
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise DaggerError("learner.module has no parameter to train")


def _check_output(output: object, expected_shape: tuple[int, int]) -> None:
    if not isinstance(output, Tensor):
        actual = f"a {type(output).__name__}"
    elif tuple(output.shape) != expected_shape:
        actual = f"shape {tuple(output.shape)}"
    else:
        return
    raise DaggerError(
        f"learner.module returned {actual}; expected a tensor of shape (batch, outputs), "
        f"here {expected_shape}"
    )
