"""A base policy behind openpi's WebSocket protocol."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, override

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from dagger_ros.config.base_policy import REPLY_TIMEOUT_SECONDS, BasePolicyConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.base.lerobot_server import HISTORY_KEY, pack_message, unpack_message
from dagger_ros.policies.base.server_inputs import InputMapping

MAX_REPLY_BYTES = 16_000_000
_MAX_HISTORY = 64
_CLOSE_TIMEOUT_SECONDS = 0.2


class ServerBase(BasePolicy):
    """Sends one request at a time. After any failure, the next request opens a new connection."""

    def __init__(self, spec: Spec, config: BasePolicyConfig) -> None:
        super().__init__(spec)
        self._config = config
        self._mapping = InputMapping(spec, config)
        self._name = f"the base policy at {config.url}"
        self._resources = ExitStack()
        self._connection: ClientConnection | None = None
        self.timeout = config.timeout or REPLY_TIMEOUT_SECONDS

    @override
    def predict_chunk(self, window: Sequence[Tick], *, is_first: bool) -> Vector:
        return super().predict_chunk(window, is_first=is_first)[: self._config.steps or None]

    @override
    def connect(self) -> None:
        if self._connection:
            return
        with self._translate_errors():
            self._connection = self._resources.enter_context(
                connect(
                    self._config.url,
                    compression=None,
                    proxy=None,
                    max_size=MAX_REPLY_BYTES,
                    open_timeout=self.timeout,
                    # openpi's server cannot answer a ping while it computes.
                    ping_interval=None,
                    close_timeout=_CLOSE_TIMEOUT_SECONDS,
                )
            )
            history = self._receive_mapping().get(HISTORY_KEY, 1)
            if not isinstance(history, int) or not 1 <= history <= _MAX_HISTORY:
                raise DaggerError(
                    f"{self._name} requests a history of {history!r:.40}; expected 1 to "
                    f"{_MAX_HISTORY} observations"
                )
            self.history = history

    @override
    def close(self) -> None:
        self._connection = None
        self._resources.close()

    @override
    def _query(self, window: Sequence[Tick], *, is_first: bool) -> Any:
        self.connect()
        assert self._connection
        *earlier_requests, request = map(self._mapping.create_request, window)
        if earlier_requests:
            request[HISTORY_KEY] = earlier_requests
        with self._translate_errors():
            self._connection.send(pack_message(request))
            reply = self._receive_mapping()
        if self._config.actions_key not in reply:
            raise DaggerError(
                f"{self._name} replied with the keys {list(reply)!r:.200}, but "
                f"base_policy.actions_key is '{self._config.actions_key}'"
            )
        return reply[self._config.actions_key]

    def _receive_mapping(self) -> dict[Any, Any]:
        assert self._connection
        data = self._connection.recv(self.timeout)
        if isinstance(data, str):  # A traceback, whose last line is the error.
            last_line = data.strip().rpartition("\n")[2]
            raise DaggerError(f"{self._name} reported an error: {last_line!r:.500}")
        try:
            return unpack_message(data)
        except ValueError as error:
            raise DaggerError(f"{self._name} sent an invalid message: {error!s:.200}") from None

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Close the connection on an error, so that a late reply never answers a later request."""
        try:
            yield
        except (OSError, WebSocketException) as error:
            self.close()
            raise DaggerError(f"{self._name} {self._describe_error(error)}") from None
        except BaseException:
            self.close()
            raise

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"did not answer within {self.timeout:g} s"
        if not isinstance(error, ConnectionClosed):
            return f"is unreachable ({error}); start its server"
        if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
            return f"sent a reply over the limit of {MAX_REPLY_BYTES:,} bytes"
        return "closed the connection"
