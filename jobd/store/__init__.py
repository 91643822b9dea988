"""Where jobs are kept. No code outside this package asks which store it has."""

from jobd.core.settings import StoreAddress
from jobd.store.contract import Clock, Store


def open_store(address: StoreAddress, clock: Clock | None = None) -> Store:
    """Connects at first use. Tests pass a `clock` to stand in for the store's own."""
    from jobd.store.sql.sqlite import SQLite
    from jobd.store.sql.store import SQLStore

    return SQLStore(SQLite(address, clock))
