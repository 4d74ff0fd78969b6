"""The read-only HTTP routes of the Review and Models pages."""

import asyncio
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web

from dagger_ros.console.connection import encode_json
from dagger_ros.console.dispatcher import Dispatcher
from dagger_ros.core.errors import DaggerError

_NUMBER = r"\d{1,18}"


class ReviewApi:
    """The handlers raise a `DaggerError` for a request that the run cannot answer."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._call_stored_run = dispatcher.call_stored_run
        self._export_lock = asyncio.Lock()

    def list_routes(self) -> list[web.RouteDef]:
        """Return the routes, all under /api."""
        episode = f"/api/episodes/{{episode:{_NUMBER}}}"
        step = f"{episode}/steps/{{row:{_NUMBER}}}"
        return [
            web.get(f"/api/episode-pages/{{page:{_NUMBER}}}", self._list_episodes),
            web.get(episode, self._describe_episode),
            web.get(f"{step}/image", self._read_image),
            web.get(f"{step}/scene", self._render_scene),
            web.get(f"{step}/scan", self._read_scan),
            web.get("/api/models", self._list_models),
            web.get(f"/api/models/{{model:{_NUMBER}}}/onnx", self._export_model),
        ]

    async def _list_episodes(self, request: web.Request) -> web.Response:
        filter_name, page = request.query.get("filter", "all"), int(request.match_info["page"])
        return _respond(await self._call_stored_run(lambda r: r.list_episodes(filter_name, page)))

    async def _describe_episode(self, request: web.Request) -> web.Response:
        number = int(request.match_info["episode"])
        return _respond(await self._call_stored_run(lambda run: run.describe_episode(number)))

    async def _read_image(self, request: web.Request) -> web.Response:
        jpeg = await self._call_stored_run(lambda run: run.read_jpeg(*_parse_reading(request)))
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _render_scene(self, request: web.Request) -> web.Response:
        number, row, _ = _parse_reading(request)
        future = await self._call_stored_run(lambda run: run.render_scene(number, row))
        try:
            jpeg = await asyncio.wrap_future(future)
        except BrokenExecutor:
            raise DaggerError("the simulation's process has died") from None
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _read_scan(self, request: web.Request) -> web.Response:
        scan = await self._call_stored_run(lambda run: run.read_scan(*_parse_reading(request)))
        return _respond(scan)

    async def _list_models(self, _: web.Request) -> web.Response:
        return _respond(await self._call_stored_run(lambda run: run.list_models()))

    async def _export_model(self, request: web.Request) -> web.Response:
        run_directory = await self._call_stored_run(lambda run: run.path)
        async with self._export_lock:
            data = await _export_onnx(run_directory, int(request.match_info["model"]))
        return web.Response(body=data, content_type="application/octet-stream")


def _parse_reading(request: web.Request) -> tuple[int, int, str]:
    """Return the episode, the row and the sensor's name."""
    numbers = request.match_info
    return int(numbers["episode"]), int(numbers["row"]), request.query.get("name", "")


def _respond(value: Any) -> web.Response:
    return web.Response(body=encode_json(value), content_type="application/json")


async def _export_onnx(run_directory: Path, model: int) -> bytes:
    """Export in a low-priority process, since that imports torch."""
    with TemporaryDirectory() as directory:
        path = Path(directory) / "model.onnx"
        process = await asyncio.create_subprocess_exec(
            *("nice", "-n", "15", sys.executable, "-m", "dagger_ros", "export"),
            *(run_directory, path, "--to", "onnx", "--model", str(model)),
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, stderr = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise DaggerError(last_line.removeprefix("error: ") or "the export was interrupted")
        return path.read_bytes()
