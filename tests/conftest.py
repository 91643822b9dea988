import uuid

import pytest

from tests.harness import App
from tests.servers import Postgres, Redis

STORES = ["sqlite", "redis", "postgres"]
on_one_store = pytest.mark.parametrize("store_keys", ["sqlite"], indirect=True)
"""For a test in which the store plays no part, though its fixtures are built on `app`."""


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


def fresh_store(request, kind, folder):
    """The `store` and `name` keys of an empty store. Those on a server differ only by name."""
    if kind == "sqlite":
        return {"store": f"sqlite://{folder}/store.db", "name": "test"}
    return {"store": request.getfixturevalue(f"{kind}_server").url, "name": f"test-{uuid.uuid4().hex[:12]}"}


@pytest.fixture(params=STORES)
def store_keys(request, tmp_path):
    return fresh_store(request, request.param, tmp_path)


@pytest.fixture(scope="module", params=STORES)
def shared_store_keys(request, tmp_path_factory):
    """For a module's tests to share."""
    return fresh_store(request, request.param, tmp_path_factory.mktemp("store"))


@pytest.fixture
def app(tmp_path, store_keys):
    """An application on each kind of store."""
    app = App(tmp_path, store_keys)
    yield app
    app.close()


@pytest.fixture
def local_app(tmp_path):
    """An application on the default store, for what doesn't depend on the store."""
    app = App(tmp_path, {})
    app.state_dir.mkdir()
    yield app
    app.close()
