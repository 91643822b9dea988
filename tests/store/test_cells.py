import pytest

from jobd.store.contract import Cell, Conflict


def test_cells_are_listed_in_order_by_a_plain_prefix(store):
    store.write(
        Cell("a_/é", "3"), Cell("a_/2", "2"), Cell("a_/1", "007"), Cell("ab/1", "x"), Cell("A_/1", "x")
    )
    assert list(store.cells("a_/").items()) == [("a_/1", "007"), ("a_/2", "2"), ("a_/é", "3")]
    store.write(Cell("a_/1", None), Cell("a_/2", "new"), Cell("absent", None))
    assert store.cells("a_/") == {"a_/2": "new", "a_/é": "3"}


def test_compare_and_set(store):
    store.write(Cell("cell", "one", expected=""))
    for stale in ("", "two"):
        with pytest.raises(Conflict):
            store.write(Cell("other", "text"), Cell("cell", "three", expected=stale))
    assert store.cells("") == {"cell": "one"}
    store.write(Cell("cell", None, expected="one"))
    assert store.cells("") == {}


def test_an_expired_cell_is_absent_before_any_sweep(store, clock):
    store.write(Cell("brief", "1", ttl=100), Cell("kept", "1", ttl=100))
    store.write(Cell("kept", "2"))
    clock.now += 99
    assert store.cells("") == {"brief": "1", "kept": "2"}
    clock.now += 1
    assert store.cells("") == {"kept": "2"}
    store.write(Cell("brief", "again", expected=""))
    store.sweep()
    assert store.cells("") == {"brief": "again", "kept": "2"}


def test_a_listing_of_cells_has_a_limit_and_a_start(store, clock):
    store.write(Cell("a/0", "expired", ttl=1), *(Cell(name, "x") for name in ("a", "a/1", "a/2", "a/3", "b")))
    clock.now += 1
    assert list(store.cells("a/", 2)) == ["a/1", "a/2"]
    assert list(store.cells("a/", 1, "a/2")) == ["a/2"]
    assert list(store.cells("a/", start="a/11")) == ["a/2", "a/3"]
    assert list(store.cells("a/", start="A")) == ["a/1", "a/2", "a/3"]
    assert store.cells("a/", start="a/4") == store.cells("a/", start="b") == {}
    assert store.cell("a/") is None
