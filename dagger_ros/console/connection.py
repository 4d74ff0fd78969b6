"""One page's WebSocket: the state's changes, and the cameras' images."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from aiohttp import web
from pydantic_core import to_json

from dagger_ros.console.page_state import Frame, PageState

STATE_SECONDS = 0.05
# The page takes a silent connection for a lost one.
_KEEPALIVE_SECONDS = 1.0
_FRAME_SECONDS = 0.015


def encode_json(value: Any) -> bytes:
    """Return `value` as standard JSON, with null for a number that is not finite."""
    return to_json(value, inf_nan_mode="null")


class PageConnection:
    """Keeps one image of each camera in transit, so that a slow link skips images, never lags.

    Attributes:
        control_owner: Who has the controls, as this page sees it: "none", "self" or "other".
    """

    def __init__(self, socket: web.WebSocketResponse, state: PageState) -> None:
        self.socket = socket
        self.control_owner = "none"
        self._state = state
        self._sent_fields: dict[str, Any] = {}
        self._sent_frames: dict[str, Frame] = {}
        self._cameras_in_transit: set[str] = set()

    def on_frame_received(self, name: str) -> None:
        """Allow the next image of the camera `name`."""
        self._cameras_in_transit.discard(name)

    async def send_message(self, message: dict[str, Any]) -> None:
        """Send a JSON message, unless the page has disconnected."""
        with suppress(ConnectionError):
            await self.socket.send_str(encode_json(message).decode())

    async def push_state(self) -> None:
        """Send each field when it changes, and null when it disappears."""
        keepalive_time = 0.0
        while True:
            fields = self._state.get_fields() | {"control_owner": self.control_owner}
            changes = {
                name: fields.get(name)
                for name in {*fields, *self._sent_fields}
                if fields.get(name) != self._sent_fields.get(name)
            }
            self._sent_fields = fields
            if changes or time.monotonic() > keepalive_time:
                keepalive_time = time.monotonic() + _KEEPALIVE_SECONDS
                await self.send_message({"changes": changes})
            await asyncio.sleep(STATE_SECONDS)

    async def push_frames(self) -> None:
        """Send the selected robot's new images, each as a JSON line followed by a JPEG file."""
        while True:
            for name, frame in self._state.frames.items():
                # The page clears its images when it learns of another selection.
                is_displayed = frame.robot == self._sent_fields.get("selected")
                is_new = frame is not self._sent_frames.get(name)
                if is_displayed and is_new and name not in self._cameras_in_transit:
                    await self._send_frame(frame)
            await asyncio.sleep(_FRAME_SECONDS)

    async def _send_frame(self, frame: Frame) -> None:
        self._sent_frames[frame.name] = frame
        self._cameras_in_transit.add(frame.name)
        header = json.dumps({"robot": frame.robot, "name": frame.name})
        with suppress(ConnectionError):
            await self.socket.send_bytes(f"{header}\n".encode() + frame.jpeg)
