"""Opens one storage file of a bag, without parsing the types or QoS of its topics."""

import shutil
import sqlite3
import struct
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from compression import zstd
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray
from rosbags import rosbag1
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import McapReader, Schema

SUFFIXES = (".mcap", ".db3", ".bag")
_FILE_ENDINGS = (*SUFFIXES, ".mcap.zstd", ".db3.zstd")
_DEFINITION_ENCODINGS = ("ros2msg", "ros2idl", "omgidl")
# The start of an MCAP message index: opcode, record length, channel ID and the array's byte count.
_INDEX_HEADER = struct.Struct("<BQHI")


class Channel(NamedTuple):
    """One topic of one file.

    Attributes:
        definition: The text that defines the type and its dependencies, or "" if none is stored.
        is_idl: Whether `definition` is IDL, and not .msg syntax.
    """

    id: int
    topic: str
    type_name: str
    message_count: int
    definition: str = ""
    is_idl: bool = False


class Storage(ABC):
    """An open file. Times are log times in nanoseconds.

    Attributes:
        channels: The channels that have messages.
        end_time: The time of the last message.
    """

    channels: list[Channel]
    start_time: int
    end_time: int
    is_ros1 = False

    @abstractmethod
    def read_messages(self, channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        """Yield the channel ID, time and data of each message, in time order."""

    def read_times(self, channel_ids: Collection[int]) -> NDArray[np.int64]:
        """Return the time of each message, in any order."""
        return np.fromiter((time for _, time, _ in self.read_messages(channel_ids)), np.int64)


def is_storage_file(path: Path) -> bool:
    """Return whether `path` is named like one. A hidden file is an archiver's metadata."""
    return path.name.endswith(_FILE_ENDINGS) and not path.name.startswith(".") and path.is_file()


def open_storage(path: Path, stack: ExitStack) -> Storage:
    """Open a file, which `stack` closes."""
    if path.suffix == ".zstd":
        decompressed_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
        with zstd.open(path) as stream, decompressed_path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        path = decompressed_path
    if path.suffix == ".db3":
        return _SqliteStorage(path, stack)
    return _McapStorage(path, stack) if path.suffix == ".mcap" else _Ros1Storage(path, stack)


class _SqliteStorage(Storage):
    """rosbags' reader rejects a file in which any type's definition has the encoding "unknown"."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        uri = f"{path.resolve().as_uri()}?immutable=1"
        self._database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
        execute = self._database.execute
        definitions = {}
        if execute("PRAGMA table_info(message_definitions)").fetchall():
            query = (
                "SELECT topic_type, encoded_message_definition, encoding FROM message_definitions"
            )
            definitions = {
                type_name: (text, encoding != "ros2msg")
                for type_name, text, encoding in execute(query)
                if encoding in _DEFINITION_ENCODINGS
            }
        counts = dict(execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        self.channels = [
            Channel(key, topic, type_name, counts[key], *definitions.get(type_name, ("", False)))
            for key, topic, type_name in execute("SELECT id, name, type FROM topics")
            if key in counts
        ]
        times = execute("SELECT min(timestamp), max(timestamp) FROM messages").fetchone()
        self.start_time, self.end_time = times

    @override
    def read_messages(self, channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        return self._select("topic_id, timestamp, data", channel_ids, "ORDER BY timestamp")

    @override
    def read_times(self, channel_ids: Collection[int]) -> NDArray[np.int64]:
        return np.fromiter((time for (time,) in self._select("timestamp", channel_ids)), np.int64)

    def _select(
        self, columns: str, channel_ids: Collection[int], order: str = ""
    ) -> sqlite3.Cursor:
        placeholders = ",".join("?" * len(channel_ids))
        query = f"SELECT {columns} FROM messages WHERE topic_id IN ({placeholders}) {order}"
        return self._database.execute(query, list(channel_ids))


class _SchemaTable(dict[int, Schema]):
    """Blanks the encodings on which rosbags raises, such as rosbag2's "unknown"."""

    @override
    def __setitem__(self, key: int, schema: Schema) -> None:
        is_known = schema.encoding in _DEFINITION_ENCODINGS
        super().__setitem__(key, schema if is_known else schema._replace(encoding="", data=""))


class _ReaderStorage(Storage):
    """A file that one of the readers of `rosbags` decodes."""

    _reader: Any

    @override
    def read_messages(self, channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        connections = [item for item in self._reader.connections if item.id in channel_ids]
        return ((item.id, time, data) for item, time, data in self._reader.messages(connections))


class _McapStorage(_ReaderStorage):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._reader = McapReader(path)
        self._reader.schemas = _SchemaTable()
        self._reader.open()
        stack.callback(self._reader.close)
        self.channels = _to_channels(self._reader.connections)
        self.start_time = self._reader.metadata.start_time
        self.end_time = self._reader.metadata.end_time - 1

    @override
    def read_times(self, channel_ids: Collection[int]) -> NDArray[np.int64]:
        """Read the message indices, which needs no chunk to be decompressed."""
        file = self._reader.bio
        if not (file and self._reader.chunks):
            return super().read_times(channel_ids)
        times = [np.empty(0, np.int64)]
        for chunk in self._reader.chunks:
            for channel_id in chunk.message_index_offsets.keys() & set(channel_ids):
                file.seek(chunk.message_index_offsets[channel_id])
                *_, byte_count = _INDEX_HEADER.unpack(file.read(_INDEX_HEADER.size))
                entries = file.read(min(byte_count, chunk.message_index_length))
                times.append(np.frombuffer(entries, "<i8")[::2])
        return np.concatenate(times)


class _Ros1Storage(_ReaderStorage):
    is_ros1 = True

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._reader = stack.enter_context(rosbag1.Reader(path))
        self.channels = _to_channels(self._reader.connections)
        self.start_time, self.end_time = self._reader.start_time, self._reader.end_time - 1

    @override
    def read_times(self, channel_ids: Collection[int]) -> NDArray[np.int64]:
        indexes = self._reader.indexes
        return np.array([entry.time for key in channel_ids for entry in indexes[key]], np.int64)


def _to_channels(connections: Collection[Connection]) -> list[Channel]:
    return [
        Channel(
            connection.id,
            connection.topic,
            connection.msgtype,
            connection.msgcount,
            connection.msgdef.data,
            connection.msgdef.format == MessageDefinitionFormat.IDL,
        )
        for connection in connections
        if connection.msgcount
    ]
