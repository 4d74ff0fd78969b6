"""Recovers run.json and config.yaml from their copies, the models, or a config that is given."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.data import checksums, columns, layout, manifest, model_checksum, stored_config
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.manifest import Manifest
from dagger_ros.data.recovery import salvage


class SettingsSalvage:
    """Finds a run's manifest and config on construction.

    Args:
        config_source: A config that replaces the stored one. It may be the run's own file.
        create_spec: Returns a config's spec. The last resort, if no file holds the spec intact.

    Attributes:
        config_data: The contents of config.yaml, with a checksum.
        is_real_time: Whether the run may have been recorded in real time.
    """

    def __init__(
        self, run_directory: Path, config_source: str | None, create_spec: Callable[[Config], Spec]
    ) -> None:
        self._run_directory = run_directory
        self.problems: list[str] = []
        self.notes: list[str] = []
        stored_manifest = self._read_manifest()
        has_log = (run_directory / layout.COMMIT_LOG).exists()
        inferred_version = manifest.FORMAT if has_log else 1
        version = stored_manifest.format if stored_manifest else inferred_version
        if version > 1 and not has_log:
            self.problems.append(f"{run_directory / layout.COMMIT_LOG} does not exist")
        source = self._choose_config(config_source, version)
        self.config_data = stored_config.add_config_checksum(self._read_config(source))
        self._compare_config(version)
        if stored_manifest is None:
            spec = self._read_model_spec() or create_spec(loader.load_config(source))
            self._require_fitting_spec(spec, source)
            stored_manifest = Manifest(version, manifest.derive_run_id(run_directory), spec)
        self.manifest = stored_manifest

    def _read_manifest(self) -> Manifest | None:
        primary = copy = None
        try:
            primary = manifest.read_manifest(self._run_directory)
        except CorruptionError as error:
            self.problems.append(error.problem)
        copy_name = f"{layout.JOURNAL}/{layout.MANIFEST}"
        with suppress(DaggerError):
            copy = manifest.read_manifest(self._run_directory, copy_name)
        if primary and primary.format > 1 and copy is None:
            self.problems.append(f"{self._run_directory / copy_name} is damaged or missing")
        if primary and primary.format == 1 and self._contradicts_dataset(primary.spec):
            self.problems.append(f"{self._run_directory / layout.MANIFEST} does not fit the steps")
            return None
        return primary or copy

    def _read_model_spec(self) -> Spec | None:
        for version in layout.list_model_versions(self._run_directory):
            path = layout.get_model_path(self._run_directory, version)
            header = model_checksum.read_model_header(path)
            if header and model_checksum.is_model_intact(self._run_directory, version):
                return Spec.model_validate(header["spec"])
        return None

    def _contradicts_dataset(self, spec: Spec) -> bool:
        return salvage.contradicts_schema(self._run_directory, columns.create_schema(spec))

    def _require_fitting_spec(self, spec: Spec, source: str | Path) -> None:
        if self._contradicts_dataset(spec):
            raise self._create_missing_config_error(f"{source} does not fit the stored steps")

    def _choose_config(self, config_source: str | None, version: int) -> str | Path:
        path = self._run_directory / layout.CONFIG
        if config_source is not None:
            given_path = Path(config_source).expanduser()
            return path if given_path.resolve() == path.resolve() else config_source
        for candidate in (path, self._run_directory / layout.JOURNAL / layout.CONFIG):
            if stored_config.has_valid_config_checksum(checksums.read_optional_file(candidate)):
                return candidate
        if version > 1 or not path.exists():
            raise self._create_missing_config_error(f"{path} has no intact copy")
        return path

    def _read_config(self, source: str | Path) -> bytes:
        if isinstance(source, str):
            config = loader.load_config(source)
            self.is_real_time = bool(config.rate)
            return loader.dump_config(config, self._run_directory)
        self.is_real_time = True
        # Stored configs are only migrated, and thus only valid, beside a run.json.
        if source.with_name(layout.MANIFEST).exists():
            try:
                self.is_real_time = bool(loader.load_settings(source).rate)
            except DaggerError as error:
                raise self._create_missing_config_error(str(error)) from None
        return source.read_bytes()

    def _compare_config(self, version: int) -> None:
        path = self._run_directory / layout.CONFIG
        data = checksums.read_optional_file(path)
        copy_path = self._run_directory / layout.JOURNAL / layout.CONFIG
        copy = checksums.read_optional_file(copy_path)
        is_copy_intact = stored_config.has_valid_config_checksum(copy)
        if version > 1 and not is_copy_intact:
            self.problems.append(f"{copy_path} is damaged or missing")
        if stored_config.add_config_checksum(data) != self.config_data:
            difference = stored_config.describe_difference(self.config_data, data)
            self.problems.append(f"{path} was replaced: {difference or 'its comments differ'}")
        elif version > 1 and data != self.config_data:
            self.problems.append(f"{path} did not match its checksum")
            if is_copy_intact and (difference := stored_config.describe_difference(copy, data)):
                self.notes.append(f"the edited settings were kept: {difference}")

    def _create_missing_config_error(self, reason: str) -> DaggerError:
        return DaggerError(
            f"cannot recover the settings of {self._run_directory}: {reason}. Run the command "
            "again with `--config FILE`, giving the config that the run was started with."
        )
