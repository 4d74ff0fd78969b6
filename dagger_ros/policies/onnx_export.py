"""Export of a trained policy to ONNX, normalisation included."""

import json
import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.tasks import get_task_input_size
from dagger_ros.policies import onnx_checksum
from dagger_ros.policies.header import ModelHeader
from dagger_ros.policies.onnx_policy import HEADER_KEY, get_input_widths
from dagger_ros.policies.policy import PROBABILITY_LEVELS
from dagger_ros.policies.torch_policy import TorchPolicy
from dagger_ros.policies.trainable import TrainablePolicy

_INPUT_DTYPES = {
    "observation": torch.float32,
    "pixels": torch.uint8,
    "base_action": torch.float32,
    "task": torch.int64,
}


class _ExportGraph(nn.Module):
    """Maps the graph's inputs to its outputs, `action` and `members`."""

    def __init__(self, network: TrainablePolicy, input_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self._input_names = input_names
        action, constants = network.spec.action, network.constant_actions
        low, high = torch.tensor(action.low), torch.tensor(action.high)
        self.first_choice = nn.Buffer(low.clone())
        # Equal bounds give exactly the constant, whatever the ensemble mean rounds to.
        for index, value in constants.items():
            low[index] = high[index] = min(max(value, action.low[index]), action.high[index])
        self.low, self.high = nn.Buffer(low), nn.Buffer(high)
        # If every value is constant, the members' raw spread is the only measure of uncertainty.
        self._has_varying_value = len(constants) < action.size

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        network, spec = self.network, self.network.spec
        named_inputs = dict(zip(self._input_names, inputs, strict=True))
        observations = named_inputs.get("observation", inputs[0][:, :0].float())
        if "base_action" in named_inputs:
            observations = torch.cat([observations, named_inputs["base_action"]], dim=1)
        if "task" in named_inputs:
            observations = _append_task_input(network, observations, named_inputs["task"])
        image_features = []
        if spec.cameras:
            pixels = named_inputs["pixels"].reshape(-1, spec.pixel_count)
            image_features = network.encode_images(pixels)
        members = network.predict_members(observations, image_features)
        if self._has_varying_value:
            members = network.apply_constant_actions(members)
        action = members.mean(dim=0)[:, : spec.action.output_size]
        if spec.action.choices:
            probabilities = action.unflatten(-1, (-1, spec.action.choices))
            levels = (probabilities * PROBABILITY_LEVELS).round()
            action = self.first_choice + levels.argmax(dim=-1)
        return torch.minimum(torch.maximum(action, self.low), self.high), members


def _append_task_input(network: TrainablePolicy, windows: Tensor, task_indices: Tensor) -> Tensor:
    """Append the one-hot form of `task_indices`, (batch, 1), to each frame of `windows`."""
    choices = torch.arange(get_task_input_size(network.design.tasks), device=windows.device)
    task_input = (task_indices == choices).float()
    size = windows.shape[1] // network.design.history
    parts = []
    for index in range(network.design.history):
        parts += [windows[:, index * size : (index + 1) * size], task_input]
    return torch.cat(parts, dim=1)


def encode_onnx(policy: TorchPolicy) -> bytes:
    """Serialise a graph from `observation`, `pixels` and `task` to `action` and `members`."""
    model = _trace_graph(policy.network)
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which contain local paths.
    header = ModelHeader(
        version=policy.version,
        spec=policy.spec,
        design=policy.design,
        constant_actions=policy.constant_actions,
    ).model_dump(mode="json")
    header["scale"] = policy.scale.tolist()
    model.metadata_props.add(key=HEADER_KEY, value=json.dumps(header))
    model.metadata_props.add(key=onnx_checksum.CHECKSUM_KEY, value=onnx_checksum.PLACEHOLDER)
    return onnx_checksum.write_checksum(model.SerializeToString())


def _trace_graph(network: TrainablePolicy) -> Any:
    """Return the `onnx.ModelProto` of `network`, with a dynamic batch size."""
    widths = get_input_widths(network.robot_spec, network.design)
    example_inputs = [
        torch.zeros(2, width, dtype=_INPUT_DTYPES[name], device=network.device)
        for name, width in widths.items()
    ]
    # The exporter warns about its own internals, and about packages that no model here needs.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
    try:
        program = torch.onnx.export(
            _ExportGraph(network, list(widths)).to(network.device).eval(),
            (example_inputs,),
            input_names=list(widths),
            output_names=["action", "members"],
            dynamic_shapes=([{0: torch.export.Dim.AUTO}] * len(widths),),
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise DaggerError(f"torch cannot export the model: {error.__cause__!s:.500}") from None
    assert program is not None
    return program.model_proto
