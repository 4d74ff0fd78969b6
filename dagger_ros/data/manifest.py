"""run.json: the format version, the run's id, its spec and its training views."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import depends_on_encoding
from dagger_ros.data import checksums, layout, model_checksum
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.views import View

FORMAT = 2
# Enough of the first dataset file to include stamps, which no other run shares.
_ID_SOURCE_BYTES = 65_536


class Manifest(NamedTuple):
    """The contents of run.json. Format 1 stores no `run_id`, so it is derived.

    Attributes:
        spec: The spec of the current view.
        views: Every view that the run has had. It is empty until there is a second one.
        view_index: The index of the current view.
    """

    format: int
    run_id: str
    spec: Spec
    views: tuple[View, ...] = ()
    view_index: int = 0

    @property
    def first_spec(self) -> Spec:
        """The spec of the dataset files of format 1, which store none themselves."""
        return self.views[0].spec if self.views else self.spec

    @property
    def required_encoding(self) -> int:
        """The `Spec.encoding` of the stored steps, or 0 if none of their sensors depends on it."""
        specs = [self.spec, *(view.spec for view in self.views)]
        return max((spec.encoding for spec in specs if depends_on_encoding(spec)), default=0)

    def select_view(self, view_index: int) -> Manifest:
        """Return the manifest whose current view is `view_index`."""
        if not self.views:
            return self
        return self._replace(spec=self.views[view_index].spec, view_index=view_index)


def encode_manifest(manifest: Manifest) -> bytes:
    """Return run.json in the current format."""
    values: dict[str, Any] = {
        "format": FORMAT,
        "run_id": manifest.run_id,
        "spec": manifest.spec.model_dump(mode="json"),
    }
    if manifest.views:
        values["views"] = [view.model_dump(mode="json") for view in manifest.views]
        values["view_index"] = manifest.view_index
    return checksums.add_checksum(json.dumps(values, indent=1).encode()) + b"\n"


def read_manifest(run_directory: Path, name: str = layout.MANIFEST) -> Manifest:
    """Return the manifest in the file `name` of a run, or raise CorruptionError."""
    path = run_directory / name
    if not path.is_file():
        if has_run_data(run_directory):
            raise CorruptionError(run_directory, f"{path} does not exist")
        raise DaggerError(f"{run_directory} is not a run directory: it has no run.json")
    data = path.read_bytes()
    is_verified = checksums.has_valid_checksum(data)
    try:
        values = json.loads(data)
        if values["format"] > FORMAT:
            _raise_newer_format(run_directory, values["format"], is_verified)
        if is_verified:
            return _parse_manifest(values)
        if values["format"] != 1 or values.keys() != {"format", "spec"}:
            raise CorruptionError(run_directory, f"{path} is damaged: its checksum is wrong")
        spec = Spec.model_validate(values["spec"])
    except ValueError, LookupError, TypeError:
        raise CorruptionError(run_directory, f"{path} is damaged") from None
    if _is_contradicted_by_model(run_directory, values["spec"]):
        raise CorruptionError(run_directory, f"{path} is damaged: its spec is not the models'")
    return Manifest(1, derive_run_id(run_directory), spec)


def has_run_data(directory: Path) -> bool:
    """Return whether `directory` holds dataset files of a run, even if run.json is missing."""
    return bool(layout.list_segment_numbers(directory))


def derive_run_id(run_directory: Path) -> str:
    """Return a stable id for a run that stores none."""
    numbers = layout.list_segment_numbers(run_directory)
    if not numbers:
        return hashlib.sha256(bytes(run_directory.resolve())).hexdigest()[:32]
    with layout.get_segment_path(run_directory, numbers[0]).open("rb") as file:
        return hashlib.sha256(file.read(_ID_SOURCE_BYTES)).hexdigest()[:32]


def _parse_manifest(values: dict[str, Any]) -> Manifest:
    spec = Spec.model_validate(values["spec"])
    views = tuple(map(View.model_validate, values.get("views", ())))
    return Manifest(values["format"], values["run_id"], spec, views, values.get("view_index", 0))


def _raise_newer_format(run_directory: Path, version: int, is_verified: bool) -> None:
    problem = (
        f"{run_directory} has format {version}, and this version of dagger_ros reads up to "
        f"{FORMAT}; upgrade it"
    )
    if is_verified:
        raise DaggerError(problem)
    raise CorruptionError(run_directory, f"{problem}. Otherwise run.json is damaged")


def _is_contradicted_by_model(run_directory: Path, stored_spec: object) -> bool:
    """Format 1 has no checksum in run.json, but its first model holds the same spec under one."""
    header = model_checksum.read_model_header(layout.get_model_path(run_directory, 1))
    if header is None or header.get("spec") == stored_spec:
        return False
    return model_checksum.is_model_intact(run_directory, 1)
