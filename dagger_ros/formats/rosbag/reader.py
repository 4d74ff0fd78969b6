"""Reads the messages of one ROS 1 or ROS 2 recording in time order, up to any damage."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from compression import zstd
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.rosbag.message_types import create_typestore
from dagger_ros.formats.rosbag.storage import Channel, Storage, open_storage
from dagger_ros.ros.bindings import to_absolute_topic

Decoder = Callable[[bytes], Any]
# The topic, log time (ns), decoder and serialised data of a message.
type BagRecord = tuple[str, int, Decoder, bytes]

# No CDR message starts with these bytes, so they identify rosbag2's per-message compression.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class BagReader:
    """The files of one recording, which may be consecutive or overlap in time.

    Attributes:
        path: The file, or the directory of the first of several.
        start_time: The log time of the first message, in nanoseconds.
        end_time: That of the last message.
        topic_types: The message type of each topic that has messages.
        notes: Receives a warning for each damaged file.
    """

    def __init__(self, files: Sequence[Path], notes: list[str]) -> None:
        self._stack = ExitStack()
        self.path = files[0] if len(files) == 1 else files[0].parent
        self.notes: list[str] = []
        opened = [(path, storage) for path in files if (storage := self._open_file(path))]
        self._files = [(path, storage) for path, storage in opened if storage.channels]
        if not self._files:
            self.close()
            raise DaggerError(" ".join(self.notes) or f"{self.path} is an empty bag.")
        notes += self.notes
        self.notes = notes
        self._files.sort(key=lambda file: file[1].start_time)
        self.start_time = self._files[0][1].start_time
        self.end_time = max(storage.end_time for _, storage in self._files)
        self.topic_types = {
            to_absolute_topic(channel.topic): channel.type_name
            for _, storage in self._files
            for channel in storage.channels
        }

    def read_messages(self, topics: Collection[str]) -> Iterator[BagRecord]:
        """Yield each message of `topics`, in time order."""
        overlapping: list[Iterator[BagRecord]] = []
        end_time = self.start_time
        for path, storage in self._files:
            # Merging only the files that overlap keeps few chunks in memory.
            if storage.start_time > end_time:
                yield from heapq.merge(*overlapping, key=itemgetter(1))
                overlapping = []
            overlapping.append(self._read_file(path, storage, topics))
            end_time = max(end_time, storage.end_time)
        yield from heapq.merge(*overlapping, key=itemgetter(1))

    def read_times(self, topic: str) -> NDArray[np.int64]:
        """Return the distinct log times of a topic's messages, in ascending order."""
        times = [np.empty(0, np.int64)]
        for path, storage in self._files:
            if channel_ids := [channel.id for channel in self._select_channels(storage, [topic])]:
                try:
                    times.append(storage.read_times(channel_ids))
                except Exception as error:  # Each storage backend has its own types.
                    self.notes.append(f"{path} is damaged, and {topic} was not read: {error}")
        return np.unique(np.concatenate(times))

    def close(self) -> None:
        """Close the files."""
        self._stack.close()

    def _select_channels(self, storage: Storage, topics: Collection[str]) -> list[Channel]:
        channels = [item for item in storage.channels if to_absolute_topic(item.topic) in topics]
        for channel in channels:
            other_type = self.topic_types[to_absolute_topic(channel.topic)]
            if channel.type_name != other_type:
                raise DaggerError(
                    f"{self.path} has two types on {channel.topic}, {channel.type_name} and "
                    f"{other_type}; keep one with `ros2 bag convert`, or import each file alone"
                )
        return channels

    def _read_file(
        self, path: Path, storage: Storage, topics: Collection[str]
    ) -> Iterator[BagRecord]:
        channels = self._select_channels(storage, topics)
        if not channels:
            return
        decoders = {
            channel.id: (to_absolute_topic(channel.topic), _create_decoder(path, storage, channel))
            for channel in channels
        }
        count = 0
        try:
            for channel_id, time_ns, data in storage.read_messages(decoders):
                count += 1
                topic, decode = decoders[channel_id]
                yield topic, time_ns, decode, data
        except Exception as error:  # Each storage and compression backend has its own types.
            self.notes.append(
                f"{path} is damaged after {count} messages of the bound topics, and the rest "
                f"was not read: {error}"
            )
            return
        expected_count = sum(channel.message_count for channel in channels)
        if count < expected_count:
            self.notes.append(f"{path} lists {expected_count} messages, and has {count}.")

    def _open_file(self, path: Path) -> Storage | None:
        log_path = path.with_name(f"{path.name}-wal")
        if log_path.is_file() and log_path.stat().st_size:
            self.notes.append(
                f"The messages in {log_path} were not read; `sqlite3 FILE 'PRAGMA "
                "wal_checkpoint'` moves them into the bag."
            )
        try:
            return open_storage(path, self._stack)
        except PermissionError:
            self.close()
            raise
        except Exception as error:
            self.notes.append(
                f"{path} is damaged, or is truncated: {str(error).rstrip('.')}. `mcap recover`, "
                "`ros2 bag reindex` or `rosbag reindex` may repair it."
            )
            return None


def _create_decoder(path: Path, storage: Storage, channel: Channel) -> Decoder:
    type_name, is_ros1 = channel.type_name, storage.is_ros1
    typestore = create_typestore(type_name, channel.definition, is_idl=channel.is_idl)
    deserialize = typestore.deserialize_ros1 if is_ros1 else typestore.deserialize_cdr
    other_cause = "" if channel.definition else ", or has another version of the type"

    def decode(data: bytes) -> Any:
        try:
            is_compressed = data[:4] == _ZSTD_MAGIC and not is_ros1
            return deserialize(zstd.decompress(data) if is_compressed else data, type_name)
        except Exception as error:
            raise DaggerError(
                f"{path} is damaged{other_cause}: a message on {channel.topic} is not a valid "
                f"{type_name}"
            ) from error

    return decode
