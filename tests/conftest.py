import gc

import pytest


def pytest_collection_finish():
    """Exclude half a million long-lived objects, mostly PyTorch's, from garbage collection."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    """Isolate the tests and their subprocesses from the user's compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREADLE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
