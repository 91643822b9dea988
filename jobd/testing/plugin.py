"""The pytest plugin."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from jobd.testing import fake

if TYPE_CHECKING:
    from jobd.testing.fakes import Fake


@pytest.fixture
def fake_jobs() -> Iterator["Fake"]:
    """Keeps the test's jobd dispatches in memory, to be checked or run."""
    with fake() as jobs:
        yield jobs
