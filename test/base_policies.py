"""Base policies for the toy environments, and a server of openpi's protocol."""

import contextlib
import threading

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from toy_envs import camera_reach_expert, reach_expert


def flawed_reach(observation):
    """Follow the expert, except for goals at x > 0.2, where it drives upwards."""
    if observation["goal"][0] > 0.2:
        return np.array([0.0, 1.0])
    return np.clip(reach_expert(observation), -1, 1)


def slow_camera_reach(observation):
    """Return a chunk at a third of the expert's speed. It reads both sensors, at full size."""
    assert observation["eye"].shape == (24, 32, 3)
    action = np.clip(camera_reach_expert(observation), -1, 1) / 3 + observation["point"] / 100
    return np.tile(action, (3, 1))


def pack(message):
    """Serialise as openpi's `msgpack_numpy` does, independently of the package's own codec."""

    def encode_array(array):
        return {
            b"__ndarray__": True,
            b"data": array.tobytes(),
            b"dtype": array.dtype.str,
            b"shape": array.shape,
        }

    return msgpack.packb(message, default=encode_array)


def unpack(data):
    def decode_array(fields):
        if b"__ndarray__" not in fields:
            return fields
        return np.ndarray(fields[b"shape"], fields[b"dtype"], fields[b"data"])

    return msgpack.unpackb(data, object_hook=decode_array)


@contextlib.contextmanager
def run_server(server):
    """Run a listening `websockets` server on a thread, and yield its address."""
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
    finally:
        server.shutdown()
        thread.join()


def serve_policy(answer_request, metadata=None):
    """Serve `answer_request`, which returns a mapping, a raw frame, or None for no reply."""

    def handle_connection(connection):
        with contextlib.suppress(ConnectionClosed):
            connection.send(pack(metadata or {}))
            for data in connection:
                reply = answer_request(unpack(data))
                if reply is not None:
                    connection.send(pack(reply) if isinstance(reply, dict) else reply)

    return run_server(serve(handle_connection, "127.0.0.1", 0, compression=None, max_size=None))
