"""What waits on a line, and what goes back to the store. The tests read the line as a worker would."""

import os

import pytest

from jobd.core.lookahead import SLOW
from jobd.core.records import Claimed
from jobd.daemon.ledger import Ledger
from jobd.daemon.outcomes import Recorder
from jobd.daemon.stdout_log import StdoutLog
from jobd.worker.wire import HEADER, SEND, TICKET_SIZE


@pytest.fixture
def recorder():
    return Recorder(StdoutLog(as_json=True))


@pytest.fixture
def ledger(recorder):
    ledger = Ledger(recorder, ("high", "default", "low"))
    yield ledger
    ledger.line.hang_up()
    ledger.close()


def claimed(name, queue="default", limited=False):
    return Claimed(name, queue, "jobs.any", b"{}", 0, 0, None, None, limited, "lease", limited)


def read_line(ledger):
    names = []
    while ledger.line.waiting():
        ledger.line.flush()
        ticket = os.read(ledger.line.theirs, TICKET_SIZE)
        names.append(ledger.settle(HEADER.unpack_from(ticket)[SEND]).id)
    return names


def test_a_higher_job_goes_first_and_the_rest_keep_their_order(ledger):
    names = [str(number) for number in range(300)]
    ledger.send([claimed(name) for name in names], 100, 100)
    assert ledger.line.overflow
    ledger.send([claimed("urgent", "high")], 100, 100)
    assert read_line(ledger) == ["urgent", *names]


def test_an_outranked_job_keeps_its_age(ledger):
    ledger.send([claimed("first")], 100, 100)
    ledger.send([claimed("urgent", "high")], 100 + SLOW * 0.9, 100 + SLOW * 0.9)
    assert not ledger.is_stale(100 + SLOW * 0.9)
    assert ledger.is_stale(100 + SLOW * 1.1)


def test_a_limited_job_goes_back_only_once_it_could_not_start(ledger, recorder):
    ledger.send([claimed("rated", limited=True), claimed("free")], 100, 100)
    assert ledger.take_back(100 + SLOW)
    assert (list(recorder.take().moves), ledger.line.waiting()) == (["free"], 1)
    assert ledger.take_back(101)
    assert (list(recorder.take().moves), ledger.line.waiting()) == (["rated"], 0)


def test_a_claim_under_way_does_not_overtake_what_went_back(ledger, recorder):
    ledger.send([claimed("first")], 100, 100)
    ledger.take_back()
    arrived = [
        claimed("urgent", "high"),
        claimed("second"),
        claimed("rated", limited=True),
        claimed("last", "low"),
    ]
    assert [job.id for job in ledger.without_overtakers(arrived)] == ["urgent", "rated"]
    assert list(recorder.take().moves) == ["first", "second", "last"]
    assert ledger.without_overtakers(arrived) == arrived
