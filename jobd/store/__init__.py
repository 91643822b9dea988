"""Where jobs are kept. No code outside this package asks which store it has."""

from jobd.core.errors import ConfigError
from jobd.core.settings import StoreAddress
from jobd.store.contract import DEADLINE, Clock, Store


def open_store(address: StoreAddress, clock: Clock | None = None, patience: float = DEADLINE) -> Store:
    """Connects at first use, and waits `patience` seconds for a server's answer.

    Tests pass a `clock` to stand in for the store's own.
    """
    if address.url.startswith("redis"):
        try:
            from jobd.store.redis.store import RedisStore
        except ImportError as error:
            raise _missing("Redis", "redis[hiredis]", "redis", error) from None
        return RedisStore(address, clock, patience)

    from jobd.store.sql.store import SQLStore

    if address.url.startswith("postgres"):
        try:
            from jobd.store.sql.postgres import Postgres
        except ImportError as error:
            raise _missing("PostgreSQL", "psycopg[binary]", "postgres", error) from None
        return SQLStore(Postgres(address, clock, patience))

    from jobd.store.sql.sqlite import SQLite

    return SQLStore(SQLite(address, clock))


def _missing(server: str, library: str, extra: str, error: ImportError) -> ConfigError:
    return ConfigError(
        f"a {server} store needs a library that can't be imported ({error}). "
        f"Run `pip install '{library}'`, or install jobd with its `{extra}` extra"
    )
