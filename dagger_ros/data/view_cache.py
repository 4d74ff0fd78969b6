"""Derives a view's observations from the originals, into files that may be deleted at any time.

A file holds the pixels, the observations and the validity bitmap of a block of steps, and a CRC-32.
"""

import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import list_missing_sensors
from dagger_ros.data import columns, layout, view_steps
from dagger_ros.data.view_steps import RecordedSteps

# An interrupted derivation loses at most one block.
_BLOCK_STEP_COUNT = 4096
_CHECKSUM_LENGTH = 4


def derive_steps(
    recorded_steps: Sequence[RecordedSteps],
    view: Spec,
    run_directory: Path,
    on_block: Callable[[int], None] = lambda _: None,
) -> pa.Table:
    """Return one table in the columns of `view`. Its derived images are memory-mapped.

    An observation value that cannot be derived is NaN, and such `pixels` are null.

    Args:
        on_block: Called with the first step index of each full block that is not yet cached.
    """
    directory = _get_cache_directory(run_directory, view)
    tables: list[pa.Table] = []
    for recorded, group in groupby(recorded_steps, key=itemgetter(0)):
        files = list(group)
        if _needs_originals(recorded, view):
            tables += _derive_blocks(
                [steps for _, steps in files], recorded, view, directory, on_block
            )
        else:
            tables.append(view_steps.convert_steps(files, view))
    return view_steps.concatenate_steps(tables, view)


def remove_other_caches(run_directory: Path, view: Spec) -> None:
    """Delete what was derived for views other than `view`."""
    retained_directory = _get_cache_directory(run_directory, view)
    for directory in (run_directory / layout.CACHE).glob("*"):
        if directory != retained_directory:
            shutil.rmtree(directory, ignore_errors=True)


def _needs_originals(recorded: Spec, view: Spec) -> bool:
    if recorded.has_same_observations(view) or list_missing_sensors(recorded, view):
        return False
    has_pixels = not view.cameras or view.cameras == recorded.cameras
    return not (has_pixels and set(view.parts) <= set(recorded.parts))


def _needs_upscaling(steps: pa.Table, recorded: Spec, view: Spec) -> bool:
    """Return whether `steps` have no originals, and fewer pixels than the view."""
    if view.pixel_count <= recorded.pixel_count:
        return False
    return not columns.to_array(pc.binary_length(steps["originals"])).any()


def _get_cache_directory(run_directory: Path, view: Spec) -> Path:
    description = view.model_dump_json(include={"parts", "cameras", "encoding"})
    return run_directory / layout.CACHE / hashlib.sha256(description.encode()).hexdigest()[:16]


def _derive_blocks(
    file_tables: Sequence[pa.Table],
    recorded: Spec,
    view: Spec,
    directory: Path,
    on_block: Callable[[int], None],
) -> Iterator[pa.Table]:
    """Derive consecutive files together: a video frame may be predicted from an earlier file."""
    steps = pa.concat_tables(file_tables)
    for block in chain.from_iterable(map(_split_blocks, file_tables)):
        if _needs_upscaling(block, recorded, view):
            yield view_steps.convert_table(block, recorded, view)
            continue
        first_index = block["index"][0].as_py()
        # A recovery may renumber steps, so the name identifies them by more than their index.
        stamp_checksum = zlib.crc32(columns.to_array(block["stamp"]))
        path = directory / f"{first_index}-{len(block)}-{stamp_checksum:08x}"
        data = _map_verified_file(path)
        if data is None:
            # Deferred: PyAV is slow to import, and a complete cache does not need it.
            from dagger_ros.data.view_derivation import ViewDerivation

            if len(block) == _BLOCK_STEP_COUNT:
                on_block(first_index)
            start = first_index - steps["index"][0].as_py()
            chunks = ViewDerivation(steps, recorded, view).encode_block(start, len(block))
            data = _write_file(path, chunks)
        yield _decode_block(block, view, data)


def _split_blocks(steps: pa.Table) -> list[pa.Table]:
    starts = range(0, len(steps), _BLOCK_STEP_COUNT)
    return [steps.slice(start, _BLOCK_STEP_COUNT) for start in starts]


def _decode_block(block: pa.Table, view: Spec, data: pa.Buffer) -> pa.Table:
    step_count = len(block)
    pixel_length = step_count * view.pixel_count
    observations = np.frombuffer(data, np.float32, step_count * view.size, pixel_length)
    validity = data.slice(pixel_length + observations.nbytes)
    pixels = None
    if view.cameras:
        pixels = pa.Array.from_buffers(pa.binary(view.pixel_count), step_count, [validity, data])
    aligned_observations = observations.reshape(step_count, view.size).copy()
    return view_steps.replace_observations(block, view, aligned_observations, pixels)


def _map_verified_file(path: Path) -> pa.Buffer | None:
    try:
        data = _map_file(path)
    except OSError:
        return None
    content = memoryview(data).cast("B")
    checksum = zlib.crc32(content[:-_CHECKSUM_LENGTH]).to_bytes(_CHECKSUM_LENGTH)
    return (
        data
        if len(content) > _CHECKSUM_LENGTH and content[-_CHECKSUM_LENGTH:] == checksum
        else None
    )


def _map_file(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def _write_file(path: Path, chunks: Iterator[bytes]) -> pa.Buffer:
    """Write `chunks` and their checksum, and map them. Other processes may do so concurrently."""
    checksum = 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            for chunk in chunks:
                checksum = zlib.crc32(chunk, checksum)
                file.write(chunk)
            file.write(checksum.to_bytes(_CHECKSUM_LENGTH))
            file.close()
            data = _map_file(Path(file.name))
            Path(file.name).replace(path)
    except OSError as error:
        raise DaggerError(f"cannot write the cache file {path}: {error.strerror}") from None
    return data
