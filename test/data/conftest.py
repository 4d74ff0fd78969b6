import shutil

import pytest
from stored_runs import create_run


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A small run, which tests must not change."""
    return create_run(tmp_path_factory.mktemp("template"))


@pytest.fixture
def run_directory(template, tmp_path):
    return shutil.copytree(template, tmp_path / "run")
