import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from stored_runs import create_run

from dagger_ros.config.schema import Config
from dagger_ros.data import columns
from dagger_ros.data.run import initialize_run
from support import ROOT, SPEC

SCRIPT = """
import sys
from dagger_ros.data.run import Run

for path in sys.argv[1:]:
    print(Run(path).summarize()["steps"])
print(sorted({"pandas", "torch", "scipy", "gymnasium", "rclpy", "filelock"} & sys.modules.keys()))
"""


def test_summarize_imports_no_slow_optional_module(tmp_path):
    initialize_run(tmp_path / "empty", Config(env="e", expert="x"), SPEC)
    create_run(tmp_path / "current")
    shutil.copytree(ROOT / "test/fixtures/format1/runs/camera", tmp_path / "format1")
    paths = [tmp_path / name for name in ("empty", "current", "format1")]
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *paths], text=True)
    empty_count, current_count, _, modules = output.splitlines()
    assert (empty_count, current_count, modules) == ("0", "36", "[]")


@given(st.lists(st.lists(st.booleans() | st.none())), st.integers(0, 9))
def test_to_bool_array_reads_null_as_false_in_sliced_chunks(chunks, offset):
    column = pa.chunked_array(chunks, pa.bool_())[offset:]
    actual = columns.to_bool_array(column)
    assert actual.dtype == np.bool_
    assert actual.tolist() == [bool(value) for value in column.to_pylist()]
