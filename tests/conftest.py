import pytest

from tests.harness import App


@pytest.fixture(params=["sqlite"])
def store_keys(request, tmp_path):
    """The `store` and `name` keys of a fresh store of each kind."""
    return {"store": f"sqlite://{tmp_path}/store.db", "name": "test"}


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
