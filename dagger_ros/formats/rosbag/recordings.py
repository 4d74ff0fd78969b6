"""Groups the files under a path into recordings, each of which has one timeline."""

import filecmp
from collections.abc import Iterator
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import yaml

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.rosbag.reader import BagReader
from dagger_ros.formats.rosbag.storage import SUFFIXES, is_storage_file

_METADATA_FILE = "metadata.yaml"
_MAX_DEPTH = 4
# Any recorder may have these topics, so they do not show what a file records.
_COMMON_TOPICS = {"/clock", "/events/write_split", "/parameter_events", "/rosout", "/tf_static"}


class _Bag(NamedTuple):
    """A directory with `metadata.yaml`, or a single file outside one."""

    path: Path
    files: list[Path]
    start_time: int
    end_time: int
    topics: set[str]


def find_recordings(path: Path, notes: list[str]) -> list[list[Path]]:
    """Return the files of each recording, and add to `notes` what is missing or unreadable."""
    path = path.parent if path.name == _METADATA_FILE else path
    if path.is_file():
        files_by_bag = {path: [path]} if is_storage_file(path) else {}
    else:
        files_by_bag = dict(_list_bags(path, notes, _MAX_DEPTH))
    if not files_by_bag:
        problem = (
            f"{path} is not a run directory, a dataset or a bag; a bag is a "
            f"{', '.join(SUFFIXES)} file, or a directory that contains some."
        )
        raise DaggerError(" ".join([problem, *notes]))
    if len(files_by_bag) == 1:
        return list(files_by_bag.values())
    bags = []
    for bag_path, files in files_by_bag.items():
        try:
            with closing(BagReader(files, [])) as reader:
                topics = reader.topic_types.keys() - _COMMON_TOPICS
                bags.append(_Bag(bag_path, files, reader.start_time, reader.end_time, topics))
        except DaggerError as error:
            notes.append(str(error))
    if not bags:
        raise DaggerError(" ".join(notes))
    groups = [group for cluster in _cluster_bags(bags) for group in _split_cluster(cluster, notes)]
    return [[file for bag in group for file in bag.files] for group in groups]


def _list_bags(directory: Path, notes: list[str], depth: int) -> Iterator[tuple[Path, list[Path]]]:
    if not directory.is_dir():
        return
    entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    files = list(filter(is_storage_file, entries))
    # An interrupted compression leaves both forms, and the original is the complete one.
    files = [path for path in files if path.suffix != ".zstd" or path.with_suffix("") not in files]
    if listed_files := _select_listed_files(directory, files, notes):
        yield directory, listed_files
        return
    yield from ((path, [path]) for path in files)
    if depth:
        for entry in entries:
            yield from _list_bags(entry, notes, depth - 1)


def _select_listed_files(directory: Path, files: list[Path], notes: list[str]) -> list[Path]:
    """Return the files that `metadata.yaml` lists. Its other entries repeat what they store."""
    path = directory / _METADATA_FILE
    if not path.is_file():
        return []
    try:
        metadata = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        names = [Path(name).name.removesuffix(".zstd") for name in metadata["relative_file_paths"]]
    except yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError:
        notes.append(f"{path} is damaged, so every bag file beside it was read.")
        return []
    files_by_name = {file.name.removesuffix(".zstd"): file for file in files}
    if missing_names := [name for name in names if name not in files_by_name]:
        notes.append(f"{path} lists files that are missing: {', '.join(missing_names):.300}.")
        return files
    if unlisted_names := sorted(files_by_name.keys() - set(names)):
        notes.append(f"{path} does not list {', '.join(unlisted_names):.300}, which was not read.")
    return [files_by_name[name] for name in dict.fromkeys(names)]


def _cluster_bags(bags: list[_Bag]) -> list[list[_Bag]]:
    """Join bags that overlap in time, and consecutive files of one directory."""
    clusters: list[list[_Bag]] = []
    end_time = 0
    for bag in sorted(bags, key=lambda bag: bag.start_time):
        if clusters and (bag.start_time < end_time or _are_siblings(clusters[-1][-1], bag)):
            clusters[-1].append(bag)
        else:
            clusters.append([bag])
        end_time = max(end_time, bag.end_time)
    return clusters


def _split_cluster(bags: list[_Bag], notes: list[str]) -> list[list[_Bag]]:
    """Separate bags with the same topics at the same times, as a restarted simulator gives."""
    overlapping_pairs = [pair for pair in combinations(bags, 2) if _is_mostly_overlapping(*pair)]
    rival_pairs = [pair for pair in overlapping_pairs if _have_similar_topics(*pair)]
    for first, second in rival_pairs:
        if _have_same_content(first, second):
            notes.append(f"{second.path} is a copy of {first.path}, and was not read.")
            return _split_cluster([bag for bag in bags if bag is not second], notes)
    if not rival_pairs:
        return [bags]
    if len(rival_pairs) < len(overlapping_pairs):
        first, second = rival_pairs[0]
        raise DaggerError(
            f"{first.path} and {second.path} have the same topics at the same times, so it is "
            "ambiguous which files belong together. Import each recording from its own directory."
        )
    return [[bag] for bag in sorted(bags, key=lambda bag: bag.path)]


def _are_siblings(first: _Bag, second: _Bag) -> bool:
    are_files = first.path.is_file() and second.path.is_file()
    return are_files and first.path.parent == second.path.parent


def _is_mostly_overlapping(first: _Bag, second: _Bag) -> bool:
    overlap = min(first.end_time, second.end_time) - max(first.start_time, second.start_time)
    return 2 * overlap > min(bag.end_time - bag.start_time for bag in (first, second))


def _have_similar_topics(first: _Bag, second: _Bag) -> bool:
    return 2 * len(first.topics & second.topics) > len(first.topics | second.topics)


def _have_same_content(first: _Bag, second: _Bag) -> bool:
    return len(first.files) == len(second.files) and all(
        filecmp.cmp(*pair, shallow=False) for pair in zip(first.files, second.files, strict=True)
    )
