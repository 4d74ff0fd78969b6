"""Transfers a model file as a series of messages.

Deserialising a message holds the GIL for a time proportional to its size, so a model is split into
chunks that are each too small to delay a tick.
"""

import tempfile
from array import array
from typing import IO

from std_msgs.msg import MultiArrayDimension, UInt8MultiArray

CHUNK_BYTES = 60_000
MAX_BYTES = 4096 * CHUNK_BYTES


def split_model(data: bytes, publication: int) -> list[UInt8MultiArray]:
    """Split a model file. Each chunk's layout holds `publication`, the file size and its offset."""
    chunks = []
    for offset in range(0, len(data), CHUNK_BYTES):
        chunk = UInt8MultiArray(data=array("B", data[offset : offset + CHUNK_BYTES]))
        chunk.layout.dim = [MultiArrayDimension(label="model", size=len(data), stride=publication)]
        chunk.layout.data_offset = offset
        chunks.append(chunk)
    return chunks


class ModelAssembler:
    """Reassembles chunks in a temporary file. A message with no layout is a whole model."""

    def __init__(self) -> None:
        self._files: dict[int, IO[bytes]] = {}

    def add_chunk(self, chunk: UInt8MultiArray) -> tuple[IO[bytes], int] | None:
        """Append a chunk.

        Returns:
            After the last chunk, the file and its publication number; otherwise None. The caller
            closes the file.
        """
        layout = chunk.layout
        file_size, publication = len(chunk.data), 0
        if layout.dim and layout.dim[0].label == "model":
            file_size, publication = layout.dim[0].size, layout.dim[0].stride
        if layout.data_offset == 0:
            self._discard_superseded_files(publication)
            self._files[publication] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        file = self._files.get(publication)
        if file is None:
            return None
        file.write(chunk.data)
        # Use the chunk's own offset: if a chunk was lost, the checksum rejects the model.
        if layout.data_offset + len(chunk.data) < file_size:
            return None
        return self._files.pop(publication), publication

    def _discard_superseded_files(self, publication: int) -> None:
        """The trainer abandons a transfer when a newer publication replaces it."""
        for number in list(self._files):
            if number == publication or 0 < number < publication:
                self._files.pop(number).close()
