import shutil

import pytest


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    from tests.agents import tiny  # It starts JAX, which must come after XLA's flags are set.

    folder = tmp_path_factory.mktemp("run")
    tiny.train(folder, steps=80)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")
