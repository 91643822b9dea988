"""What every store must do, through `Store` alone."""

import contextlib

import pytest

from jobd.config import parse_store_address
from jobd.store import open_store
from tests.store.verbs import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def connect(store_keys, clock):
    """Opens another connection to the test's store, or to a neighbour with a longer name."""
    with contextlib.ExitStack() as stack:

        def connect(suffix=""):
            address = parse_store_address(store_keys["store"], store_keys["name"] + suffix)
            return stack.enter_context(contextlib.closing(open_store(address, clock)))

        yield connect


@pytest.fixture
def store(connect):
    store = connect()
    store.migrate()
    return store
