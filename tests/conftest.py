import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The directory of real recordings. With AVSR_REQUIRE_SHARED set, its absence is a failure."""
    directory = Path(os.environ.get("AVSR_SHARED", ROOT.parent / "shared")).resolve()
    if not (directory / "data").is_dir():
        abort = pytest.fail if os.environ.get("AVSR_REQUIRE_SHARED") else pytest.skip
        abort("needs real recordings: set AVSR_SHARED to the directory that holds data/")
    return directory


@pytest.fixture(params=["numba", "k2"])
def engine(request):
    """Each search engine in turn."""
    from avsr.decoding.factory import create_engine
    from avsr.decoding.k2_fsa import has_k2

    if request.param == "k2" and not has_k2():
        pytest.skip("needs k2")
    return create_engine(request.param)


@pytest.fixture(scope="session")
def grid_exp(shared, tmp_path_factory):
    """The GRID recipe, run once on a third of the real sentences."""
    from tests.recipes.running import run_small_grid

    return run_small_grid(shared / "data", tmp_path_factory.mktemp("grid"))
