"""The custom layer and optimiser against torch's own, in CPU time on one thread."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from benchmarks.common import print_table
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.learning.optimiser import create_optimiser
from dagger_ros.policies import networks
from dagger_ros.policies.threads import use_single_thread

_CONFIG = LearnerConfig(differences=0)
_INPUT_SIZE, _OUTPUT_SIZE = 26, 2
_SPEC = Spec(
    parts=(ObservationPart(shape=(_INPUT_SIZE,)),),
    action=ActionSpec(names=("a", "b"), shape=(_OUTPUT_SIZE,), low=(-1, -1), high=(1, 1)),
)


def main() -> None:
    """Time one inference and one update of the default ensemble, built in both ways."""
    with use_single_thread():
        rows = [["`EnsembleLinear`, `EnsembleMuon`", *_measure_custom()]]
        rows.append(["`nn.Linear`, `torch.optim.Muon`", *_measure_builtin()])
    headers = ["Implementation", "Inference (µs)", "Update (ms)", "First optimiser (ms)"]
    print_table("Custom and built-in layers", headers, rows)


def _measure_custom() -> list[str]:
    network = networks.create_network(
        _SPEC, networks.create_design(_SPEC, _CONFIG), 0, networks.Runtime()
    )
    start_time = time.process_time()
    optimiser = create_optimiser(network, _CONFIG)
    setup_seconds = time.process_time() - start_time

    def predict(inputs: Tensor) -> Tensor:
        return network.predict_normalised(inputs.clone(), ())

    update = partial(optimiser.step, learning_rate=_CONFIG.learning_rate)
    return _measure(predict, update, setup_seconds)


def _measure_builtin() -> list[str]:
    """The biases stay fixed, since torch's Muon takes only matrices. That favours this side."""
    members = nn.ModuleList(_create_perceptron() for _ in range(_CONFIG.members))
    weights = [parameter for parameter in members.parameters() if parameter.ndim == 2]
    start_time = time.process_time()
    optimiser = torch.optim.Muon(weights, lr=_CONFIG.learning_rate, ns_steps=_CONFIG.orthogonalise)
    setup_seconds = time.process_time() - start_time

    def predict(inputs: Tensor) -> Tensor:
        pairs = zip(members, inputs.tanh(), strict=True)
        return torch.stack([member(rows) for member, rows in pairs])

    def update(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward(inputs=weights)
        optimiser.step()

    return _measure(predict, update, setup_seconds)


def _create_perceptron() -> nn.Sequential:
    layers = nn.Sequential()
    for sizes in pairwise([_INPUT_SIZE, *_CONFIG.hidden]):
        layers.extend([nn.Linear(*sizes), nn.SiLU()])
    return layers.append(nn.Linear(_CONFIG.hidden[-1], _OUTPUT_SIZE))


def _measure(
    predict: Callable[[Tensor], Tensor], update: Callable[[Tensor], None], setup_seconds: float
) -> list[str]:
    observation = torch.randn(_CONFIG.members, 1, _INPUT_SIZE)
    batch = torch.randn(_CONFIG.members, _CONFIG.batch, _INPUT_SIZE)
    with torch.inference_mode():
        inference_seconds = _time_call(lambda: predict(observation), 200)
    update_seconds = _time_call(lambda: update((predict(batch) - 1).square().mean()), 20)
    return [
        f"{inference_seconds * 1e6:.0f}",
        f"{update_seconds * 1e3:.2f}",
        f"{setup_seconds * 1e3:.1f}",
    ]


def _time_call(function: Callable[[], object], call_count: int) -> float:
    """Return the CPU seconds of one call, in the fastest of seven repeats."""
    durations = timeit.repeat(function, timer=time.process_time, number=call_count, repeat=7)
    return min(durations) / call_count
