"""Runs the wheels' rosidl generators."""

import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from rosidl_adapter import convert_to_idl
from rosidl_generator_c.cli import GenerateC
from rosidl_generator_py.cli import GeneratePython
from rosidl_generator_type_description.cli import HashTypeDescription
from rosidl_typesupport_c.cli import GenerateCTypesupport
from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.installation import WHEEL_PREFIX
from dagger_ros.ros.interfaces.sources import SourcePackage

_INCLUDE = re.compile(r'^#include ["<](\w+/\w+/\w+)\.idl[">]', re.MULTILINE)
_IMPLEMENTATIONS = ["rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c"]


def translate_to_idl(source: SourcePackage, type_name: str, share_directory: Path) -> None:
    """Write the type `type_name`, such as `msg/Pose`, as an .idl file under `share_directory`."""
    definition = source.definitions[type_name]
    (share_directory / definition.parent).mkdir(parents=True, exist_ok=True)
    if definition.suffix == ".idl":
        shutil.copyfile(source.directory / definition, share_directory / definition)
        return
    with _run_rosidl(source.directory / definition):
        convert_to_idl(source.directory, source.name, definition, share_directory)


def list_referenced_types(share_directory: Path) -> set[str]:
    """Return the types, such as `std_msgs/msg/Header`, that a package's .idl files include."""
    texts = [path.read_text(encoding="utf-8") for path in share_directory.glob("*/*.idl")]
    return {name for text in texts for name in _INCLUDE.findall(text)}


def generate_code(
    share_directory: Path, dependency_directories: Sequence[Path], output_directory: Path
) -> None:
    """Generate a package's C code and its Python bindings from its .idl files.

    Args:
        share_directory: Holds the .idl files, is named after the package, and gets type hashes.
        dependency_directories: The share directories of the packages that it may refer to.
        output_directory: Gets the Python package, with the C code under include/.
    """
    c_directory = output_directory / "include" / share_directory.name
    idl_files = _list_idl_files(share_directory, "*")
    package = {
        "package_name": share_directory.name,
        "include_paths": list(map(str, dependency_directories)),
    }
    arguments = {**package, "interface_files": idl_files}
    # The generators are called directly: `rosidl generate` fails on the wheels' duplicate entry
    # points.
    typesupport_generators = (
        GenerateCTypesupport("c", typesupport_implementations=_IMPLEMENTATIONS),
        GenerateFastRTPSCTypesupport("fastrtps_c"),
        GenerateIntrospectionCTypesupport("introspection_c"),
    )
    python_generator = GeneratePython("py", typesupport_implementations=["rosidl_typesupport_c"])
    with _run_rosidl(share_directory.name):
        hash_generator = HashTypeDescription("type_description")
        hash_generator.generate_type_hashes(**arguments, output_path=share_directory)
        # GenerateC matches hashes by file stem, which a message and an action may share.
        for kind_directory in sorted(share_directory.iterdir()):
            GenerateC("c").generate(
                **package,
                interface_files=_list_idl_files(share_directory, kind_directory.name),
                type_description_files=list(kind_directory.glob("*.json")),
                output_path=c_directory,
            )
        # The introspection generator reuses these file names.
        for path in list(c_directory.glob("*/detail/*__type_support.c")):
            path.rename(path.with_name(f"{path.stem}_handle.c"))
        for generator in typesupport_generators:
            generator.generate(**arguments, output_path=c_directory)
        python_generator.generate(**arguments, output_path=output_directory)
    (output_directory / "__init__.py").touch()


def _list_idl_files(share_directory: Path, kind: str) -> list[str]:
    """Return the .idl files in the subdirectories that match `kind`, as `base:relative` paths."""
    paths = sorted(share_directory.glob(f"{kind}/*.idl"))
    return [f"{share_directory}:{path.relative_to(share_directory)}" for path in paths]


@contextmanager
def _run_rosidl(subject: Path | str) -> Iterator[None]:
    """Select the wheels' templates, discard progress output, and report failures for `subject`."""
    original_prefixes = os.environ.get("AMENT_PREFIX_PATH", "")
    os.environ["AMENT_PREFIX_PATH"] = str(WHEEL_PREFIX)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except OSError:
        raise
    except Exception as error:  # rosidl's exception types share no base class.
        raise DaggerError(f"rosidl rejects {subject}: {type(error).__name__}: {error}") from None
    finally:
        os.environ["AMENT_PREFIX_PATH"] = original_prefixes
