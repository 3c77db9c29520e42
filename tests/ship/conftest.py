import os

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory):
    """One cache for all tests, and never the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPGEN_CACHE", os.environ.get("OPGEN_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield
