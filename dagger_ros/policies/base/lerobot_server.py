"""Serves a LeRobot checkpoint over openpi's WebSocket protocol.

This file runs alone, in LeRobot's environment: `python lerobot_server.py CHECKPOINT`. It needs
`lerobot`, `websockets` and `msgpack`, imports nothing from dagger_ros, and must stay valid in
Python 3.10. The client imports the message codec from here.

The server keeps no state between requests. For a policy with an observation history, its metadata
gives the length under `HISTORY_KEY`, and a request may list the earlier requests under that key.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

HISTORY_KEY = "dagger_ros.history"
MAX_REQUEST_BYTES = 512_000_000


def pack_message(message: dict[str, Any]) -> bytes:
    """Serialise a mapping that may hold NumPy arrays."""
    return bytes(msgpack.packb(message, default=_encode_array))


def unpack_message(data: bytes) -> dict[Any, Any]:
    """Invert `pack_message`, or raise ValueError. An array must have a numeric dtype."""
    try:
        message = msgpack.unpackb(data, object_hook=_decode_array)
    except (msgpack.UnpackException, ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"it is not MessagePack with numeric arrays: {error!r}") from None
    if not isinstance(message, dict):
        raise ValueError(f"it is a {type(message).__name__}, not a mapping")
    return message


def _encode_array(array: np.ndarray) -> dict[bytes, Any]:
    return {
        b"__ndarray__": True,
        b"data": array.tobytes(),
        b"dtype": array.dtype.str,
        b"shape": array.shape,
    }


def _decode_array(fields: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in fields:
        return fields[b"data"]
    if b"__ndarray__" not in fields:
        return fields
    dtype = np.dtype(str(fields[b"dtype"]))
    if dtype.kind not in "biufU":
        raise ValueError(f"an array has the dtype {dtype}")
    return np.frombuffer(fields[b"data"], dtype).reshape(fields[b"shape"])


class LeRobotCheckpoint:
    """A checkpoint with its processors.

    Args:
        path: A `pretrained_model` directory, or a repository on the Hugging Face Hub.
        device: A torch device, or None for the checkpoint's own if it is available.
        step_count: Replaces the checkpoint's `n_action_steps`, if it is not None.

    Attributes:
        history: The number of consecutive observations that the policy reads.
    """

    def __init__(self, path: str, device: str | None, step_count: int | None) -> None:
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import make_pre_post_processors

        config = self._config = PreTrainedConfig.from_pretrained(path)
        config.device = device or config.device
        if step_count:
            config.n_action_steps = step_count
        if getattr(config, "temporal_ensemble_coeff", None) is not None:
            # Ensembling needs every tick's prediction. The client joins whole chunks instead.
            config.temporal_ensemble_coeff = None
            config.n_action_steps = step_count or config.chunk_size
        self._policy = _load_policy(path, config).to(config.device).eval()
        self._preprocess, self._postprocess = make_pre_post_processors(
            config, path, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        oldest_index = min(getattr(config, "observation_delta_indices", None) or [0])
        self.history: int = max(config.n_obs_steps, 1 - oldest_index)

    def predict_chunk(self, request: dict[str, Any]) -> np.ndarray:
        """Return the actions, (steps, values), that `select_action` gives until it plans again."""
        import torch

        policy = self._policy
        for component in (policy, self._preprocess, self._postprocess):
            component.reset()
        with torch.inference_mode():
            for earlier_request in request.get(HISTORY_KEY, []):
                self._add_to_history(self._create_batch(earlier_request))
            batch = self._create_batch(request)
            actions = [policy.select_action(dict(batch))]
            queued_count = policy.count_queued_actions()
            actions += [policy.select_action(dict(batch)) for _ in range(queued_count)]
            chunk = self._postprocess(torch.stack(actions, dim=1))
        return np.asarray(chunk[0].float().cpu().numpy())

    def _add_to_history(self, batch: dict[str, Any]) -> None:
        # Only `select_action` extends the history. It skips inference while an action is queued.
        action_queue = getattr(self._policy, "_queues", {}).get("action")
        if action_queue is not None:
            action_queue.append(None)
        self._policy.select_action(batch)
        self._policy.drop_queued_actions()

    def _create_batch(self, request: dict[str, Any]) -> dict[str, Any]:
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference

        arrays = {key: value.copy() for key, value in request.items() if hasattr(value, "shape")}
        task = str(request.get("prompt", ""))
        observation = prepare_observation_for_inference(
            arrays, torch.device(self._config.device), task
        )
        self._check_shapes(observation, is_complete=False)
        batch: dict[str, Any] = self._preprocess(observation)
        self._check_shapes(batch, is_complete=True)
        return batch

    def _check_shapes(self, batch: dict[str, Any], *, is_complete: bool) -> None:
        """Raise if an input has another shape than in training, or is missing.

        Args:
            is_complete: Whether the preprocessor has renamed the keys, and may have resized them.
        """
        # A vision-language model pads its state, and resizes or masks its images.
        if hasattr(self._config, "max_state_dim"):
            return
        for key, feature in self._config.input_features.items():
            if is_complete and key not in batch:
                supplied_keys = [name for name in batch if name.startswith("observation")]
                raise ValueError(
                    f"the checkpoint needs {list(self._config.input_features)}, and the request "
                    f"has {supplied_keys}; set base_policy.inputs"
                )
            is_final = is_complete or "image" not in key
            if is_final and key in batch and tuple(batch[key].shape[1:]) != tuple(feature.shape):
                raise ValueError(
                    f"{key} has the shape {tuple(batch[key].shape[1:])}, and the checkpoint was "
                    f"trained on {tuple(feature.shape)}"
                )


def _load_policy(path: str, config: Any) -> Any:
    from lerobot.policies.factory import get_policy_class, has_peft_adapter_config

    policy_class = get_policy_class(config.type)
    if not (config.use_peft and has_peft_adapter_config(path)):
        return policy_class.from_pretrained(path, config=config)
    from peft import PeftConfig, PeftModel

    adapter = PeftConfig.from_pretrained(path)
    policy = policy_class.from_pretrained(
        adapter.base_model_name_or_path, config=config, revision=adapter.revision
    )
    return PeftModel.from_pretrained(policy, path, config=adapter)


def create_server(
    predict_chunk: Callable[[dict[str, Any]], np.ndarray], history: int, host: str, port: int
) -> Any:
    """Return a listening `websockets` server, which computes one request at a time."""
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.server import serve

    lock = threading.Lock()

    def answer_request(data: Any) -> bytes | str:
        try:
            with lock:
                return pack_message({"actions": predict_chunk(unpack_message(data))})
        except Exception as error:
            message = " ".join(f"{type(error).__name__}: {error}".split())
            print(f"refused a request: {message}", file=sys.stderr, flush=True)
            return message  # A text frame is the protocol's error.

    def handle_connection(connection: Any) -> None:
        with contextlib.suppress(ConnectionClosed):
            connection.send(pack_message({HISTORY_KEY: history}))
            for data in connection:
                connection.send(answer_request(data))

    # A browser sends an origin, so no web page can use the server.
    return serve(
        handle_connection, host, port, origins=[None], compression=None, max_size=MAX_REQUEST_BYTES
    )


def find_checkpoint(path: str) -> str:
    """Return the model directory of a training run or a checkpoint, or else `path` itself."""
    directory = Path(path).expanduser()
    for suffix in ("", "pretrained_model", "checkpoints/last/pretrained_model"):
        if (directory / suffix / "config.json").is_file():
            return str(directory / suffix)
    if directory.exists() or directory.is_absolute() or path.count("/") != 1:
        raise ValueError("it is neither a directory with a config.json nor a Hub repository")
    return path


def main() -> None:
    """Load the checkpoint that the command line names, and serve it until interrupted."""
    parser = argparse.ArgumentParser(description="Serve a LeRobot checkpoint to dagger_ros.")
    parser.add_argument("checkpoint", help="A directory, or a repository on the Hugging Face Hub.")
    parser.add_argument("--host", default="127.0.0.1", help="There is no authentication.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--device", help="A torch device, if not the checkpoint's own.")
    parser.add_argument("--steps", type=int, help="Replaces the checkpoint's n_action_steps.")
    arguments = parser.parse_args()
    try:
        path = find_checkpoint(arguments.checkpoint)
        checkpoint = LeRobotCheckpoint(path, arguments.device, arguments.steps)
        server = create_server(
            checkpoint.predict_chunk, checkpoint.history, arguments.host, arguments.port
        )
    except Exception as error:
        sys.exit(f"error: cannot serve {arguments.checkpoint}: {type(error).__name__}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving at ws://{arguments.host}:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
