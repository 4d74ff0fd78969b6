"""The console's web server. It can move a robot, so each connection requires its token."""

import asyncio
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from dagger_ros.config.console import ConsoleConfig
from dagger_ros.console.connection import STATE_SECONDS, PageConnection
from dagger_ros.console.dispatcher import Dispatcher, GraphLink
from dagger_ros.console.page_state import PageState
from dagger_ros.console.requests import PageRequest
from dagger_ros.console.review_api import ReviewApi
from dagger_ros.core.commands import CommandResult
from dagger_ros.core.errors import DaggerError, format_error

_STATIC_FILES = {f"/{path.name}": path for path in (Path(__file__).parent / "static").iterdir()}
_STATIC_FILES["/"] = _STATIC_FILES["/index.html"]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_RUN_REFRESH_SECONDS = 0.25
# Frees the controls of a page that has vanished. The input's own timeout has stopped the robot.
_PING_SECONDS = 8


class ConsoleServer:
    """Serves on its own thread. Any number of pages may view, and at most one has control.

    Args:
        graph: None to review a run without a graph.

    Attributes:
        url: The page's URL. The token is in the fragment, so logs and referrers omit it.
    """

    def __init__(self, config: ConsoleConfig, state: PageState, graph: GraphLink | None) -> None:
        self._state = state
        self._dispatcher = Dispatcher(state, graph)
        self._token = secrets.token_urlsafe(16)
        self._connections: set[PageConnection] = set()
        self._driver: PageConnection | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        app = web.Application(middlewares=[self._authorize_request])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/socket", self._serve_socket)
        app.router.add_get("/api/token", _confirm_token)
        app.add_routes(ReviewApi(self._dispatcher).list_routes())
        app.add_routes([web.get(url_path, _serve_static_file) for url_path in _STATIC_FILES])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._runner.setup())
        site = web.TCPSite(self._runner, config.host, config.port)
        try:
            self._loop.run_until_complete(site.start())
        except OSError as error:
            self._loop.close()
            raise DaggerError(
                f"the console cannot listen on {config.host}, port {config.port}: {error.strerror}"
            ) from None
        bound_port = self._runner.addresses[0][1]
        host = f"[{config.host}]" if ":" in config.host else config.host
        self.url = f"http://{host}:{bound_port}/#{self._token}"
        self._tasks.add(self._loop.create_task(self._refresh_stored_run()))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Send the last state, disconnect every page, and stop listening."""
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._dispatcher.close()
        self._loop.close()

    async def _shut_down(self) -> None:
        if self._connections:
            await asyncio.sleep(2 * STATE_SECONDS)
        await self._runner.cleanup()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @web.middleware
    async def _authorize_request(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        """Require the token and the page's own origin, except for the static files."""
        if request.path not in _STATIC_FILES:
            is_socket = request.path == "/socket"
            # A browser omits the origin from a GET request of the same origin.
            origin = request.headers.get("Origin", "" if is_socket else f"://{request.host}")
            if origin.partition("://")[2] != request.host:
                raise web.HTTPForbidden(text="only the console's own page may connect")
            bearer_token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            token = request.query.get("token") if is_socket else bearer_token
            if not secrets.compare_digest(ascii(token), ascii(self._token)):
                raise web.HTTPForbidden(text="the token is wrong; open the link that was printed")
        try:
            return await handler(request)
        except (DaggerError, OSError) as error:
            raise web.HTTPConflict(text=format_error(error)) from None

    async def _refresh_stored_run(self) -> None:
        while True:
            if self._connections:
                with suppress(DaggerError):  # There is no run, or a comparison hides it.
                    await self._dispatcher.call_stored_run(lambda run: run.refresh())
            await asyncio.sleep(_RUN_REFRESH_SECONDS)

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(heartbeat=_PING_SECONDS, max_msg_size=4096, compress=False)
        await socket.prepare(request)
        connection = PageConnection(socket, self._state)
        self._connections.add(connection)
        self._set_driver(self._driver)
        senders = [
            asyncio.create_task(connection.push_state()),
            asyncio.create_task(connection.push_frames()),
        ]
        try:
            async for message in socket:
                if message.type == WSMsgType.TEXT:
                    with suppress(ValidationError):
                        page_request = PageRequest.model_validate_json(message.data)
                        self._handle_request(connection, page_request)
        finally:
            for sender in senders:
                sender.cancel()
            self._connections.remove(connection)
            self._handle_request(connection, PageRequest(kind="release"))
            self._set_driver(self._driver)
        return socket

    def _set_driver(self, driver: PageConnection | None) -> None:
        self._driver = driver
        self._state.viewer_count = len(self._connections)
        for connection in self._connections:
            owner = "self" if connection is driver else "other"
            connection.control_owner = owner if driver else "none"

    def _handle_request(self, connection: PageConnection, request: PageRequest) -> None:
        has_control = connection is self._driver
        if request.kind == "frame_received":
            connection.on_frame_received(request.name)
        elif request.kind == "acquire":
            self._set_driver(self._driver or connection)
        elif request.kind == "controls":
            if has_control:
                self._dispatcher.send_controls(request.controls)
        elif request.kind == "release":
            if has_control:
                self._set_driver(None)
                self._dispatcher.send_controls(None)
        else:
            # It starts at once, so that it keeps its order among the driver's messages.
            command = self._execute_command(connection, request)
            task = asyncio.create_task(command, eager_start=True)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _execute_command(self, connection: PageConnection, request: PageRequest) -> None:
        """Execute a command, or tell the page that sent it why it was refused."""
        try:
            self._require_permission(connection, request)
            await self._dispatcher.execute_request(request)
        except (DaggerError, OSError) as error:
            message = format_error(error)
            refusal = CommandResult(
                name=request.name, id=request.id, accepted=False, message=message
            )
            await connection.send_message({"refusal": refusal})

    def _require_permission(self, connection: PageConnection, request: PageRequest) -> None:
        """Any page may disarm. Only the driver commands a robot, or edits while there is one."""
        is_stop = request.kind == "command" and request.name == "disarm"
        if is_stop or connection is self._driver:
            return
        if self._driver:
            raise DaggerError("another page has the controls")
        if request.kind == "command":
            raise DaggerError("take the controls first")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _confirm_token(_: web.Request) -> web.Response:
    """Let a page distinguish an outdated token from a lost connection."""
    return web.Response()


async def _serve_static_file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC_FILES[request.path])
