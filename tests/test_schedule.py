import contextlib
from datetime import datetime

import pytest

from jobd import config
from jobd.core.records import NewJob, decode_payload
from jobd.core.schedule import latest_tick, next_tick
from jobd.core.settings import Timing
from jobd.ops.schedule import Schedule
from jobd.store import open_store
from jobd.store.contract import Selection
from jobd.store.schedules import Timekeeper
from tests.harness import until

HOUR = 3_600_000
JOBS = """
from datetime import date
from decimal import Decimal

@jobd.job
def beat(label: str):
    note(label, round(jobd.current().scheduled_at.timestamp() * 1000))

@jobd.job(queue="idle", unique=True, lane="shop-{shop}")
def alone(shop: int): ...

@jobd.job
def typed(day: date, price: Decimal, code: str, sizes: tuple[int, ...], gap: str | None, *rest):
    note("typed", repr((day, price, code, sizes, gap, rest)))
"""


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("cron", "ticks"),
    [
        ("30 2 * * *", ["03-27T02:30+01", "03-28T03:00+02", "03-29T02:30+02"]),
        ("0,30 2 * * *", ["03-27T02:30+01", "03-28T03:00+02", "03-29T02:00+02"]),
        ("0 * * * *", ["03-28T01:00+01", "03-28T03:00+02", "03-28T04:00+02"]),
        ("30 2 * * *", ["10-30T02:30+02", "10-31T02:30+02", "11-01T02:30+01"]),
        ("30 * * * *", ["10-31T01:30+02", "10-31T02:30+02", "10-31T02:30+01", "10-31T03:30+01"]),
    ],
)
def test_clock_changes_give_the_same_ticks_from_any_moment(cron, ticks):
    timing, ticks = Timing(cron, timezone="Europe/Paris"), [ms(f"2027-{tick}") for tick in ticks]
    for now in range(ticks[0], ticks[-1], HOUR // 4):
        assert next_tick(timing, now) == min(tick for tick in ticks if tick > now)
        assert latest_tick(timing, 0, now) == max(tick for tick in ticks if tick <= now)


class Fleet:
    """Timekeepers on one store, whose clock the test sets in hours."""

    START = ms("2027-01-01T00:00Z")

    def __init__(self, app):
        self.app, self.now = app, self.START
        self.store = open_store(config.load_store_address(str(app.config_path), None), lambda: self.now)
        self.store.migrate()

    def daemon(self, **keys):
        self.app.configure(schedule={"hourly": {"job": "jobs.beat", **keys}} if keys else {})
        settings = config.load_settings(str(self.app.config_path), "local")
        keeper = Timekeeper(self.store, lambda *_: None)

        def look(hour):
            self.now = self.START + int(hour * HOUR)
            return keeper.fire(settings, {"hourly": NewJob("", "default", "jobs.beat", "{}")})

        return look

    def ticks(self):
        jobs = self.store.get([job.id for job in self.store.walk("waiting", Selection())])
        return sorted((decode_payload(job.body).tick - self.START) / HOUR for job in jobs)


@pytest.fixture
def fleet(app):
    fleet = Fleet(app)
    with contextlib.closing(fleet.store):
        yield fleet


@pytest.mark.parametrize(("catch_up", "ticks"), [(True, [1, 50, 51, 60]), (False, [1, 51])])
def test_downtime_gives_at_most_one_run(fleet, catch_up, ticks):
    first = fleet.daemon(every="1h", catch_up=catch_up)
    assert first(0.25) == HOUR * 0.75
    first(1)
    restarted = fleet.daemon(every="1h", catch_up=catch_up)
    for hour in (50.5, 51.001, 60.5, 60.75):
        restarted(hour)
    assert fleet.ticks() == ticks


def test_a_changed_or_restored_entry_does_not_fire_for_the_past(fleet):
    fleet.daemon(every="1h")(0.5)
    fleet.daemon(every="2h")(4.5)
    fleet.daemon()(5)
    assert Schedule().perform(fleet.store) == []
    fleet.daemon(every="2h")(8.5)
    assert fleet.ticks() == []
    fleet.daemon(every="2h")(100.5)
    assert fleet.ticks() == [100]


def test_daemons_that_disagree_during_a_deploy_fire_each_tick_once(fleet):
    old, new = fleet.daemon(every="1h"), fleet.daemon(cron="@hourly")
    for look, hour in [(old, 0.5), (new, 1.1), (old, 1.2), (new, 2), (old, 2), (old, 3), (new, 3)]:
        look(hour)
    assert fleet.ticks() == [1, 2, 3]


def test_several_daemons_and_restarts_store_one_job_for_each_tick(app):
    app.write_jobs(JOBS)
    schedule = {
        "beat": {"job": "jobs.beat", "every": "200ms", "args": ["beat"]},
        "alone": {"job": "jobs.alone", "every": "200ms", "args": {"shop": 7}},
        "off": {"job": "jobs.beat", "every": 1, "args": ["${UNSET}"], "environments": ["production"]},
    }
    app.configure(schedule=schedule, queues={"idle": {}}, state_dir="${STATE}")
    app.env["STATE"] = str(app.root / "a")
    first, second = app.spawn(), app.spawn(env={"STATE": str(app.root / "b")})
    first.wait_running(), second.wait_running()
    app.wait_notes("beat", len(app.notes("beat")) + 3)
    first.process.terminate()
    first.wait()
    third = app.start()
    app.wait_notes("beat", len(app.notes("beat")) + 3)
    for daemon in (second, third):
        daemon.process.terminate()
    assert (second.wait(), third.wait()) == (0, 0)

    ran = [tick for (tick,) in app.notes("beat")]
    waiting = app.client.store.get([job.id for job in app.client.store.walk("waiting", Selection())])
    ticks = ran + [decode_payload(job.body).tick for job in waiting if job.queue == "default"]
    assert len(set(ticks)) == len(ticks)
    assert {tick % 200 for tick in ticks} == {0}
    assert ["shop-7" in job.lane for job in waiting if job.queue == "idle"] == [True]
    alone, beat = Schedule().perform(app.client.store)
    assert (alone["name"], beat["name"]) == ("alone", "beat")
    assert ms(beat["last_run"]) == pytest.approx(max(ticks), abs=1, rel=0)
    assert beat["next_run"] > beat["last_run"]


def test_reload_binds_arguments_as_annotated_and_refuses_what_does_not_fit(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure(queues={"idle": {}})
    base = app.config_path.read_text()
    app.start()
    app.config_path.write_text(
        "schedule:\n"
        "  a: {job: beat, every: 1}\n"
        "  b: {job: jobs.alone, every: 1, args: [seven]}\n"
        "  c: {job: jobs.beat, every: 1}\n"
        "  d: {job: jobs.beat, every: 1, args: [[1]]}\n" + base
    )
    for command in ("reload", "check"):
        errors = app.run(command, code=78).stderr
        assert "jobd.yaml:2: schedule.a.job: expected a job in jobs, found 'beat' (did you mean" in errors
        assert "jobd.yaml:3: schedule.b.args: jobs.alone: argument shop: Expected `int`" in errors
        assert "jobd.yaml:4: schedule.c.args: jobs.beat(label): missing" in errors
        assert "jobd.yaml:5: schedule.d.args: jobs.beat: argument label: expected text" in errors
    args = '[2027-01-31, 1.10, 1.10, [1, 2], null, 5, "5", "", 010, {a: [True, no]}]'
    app.config_path.write_text(f"{base}schedule:\n  t: {{job: jobs.typed, every: 100ms, args: {args}}}\n")
    app.run("reload")
    assert until(lambda: app.notes("typed"))[0] == [
        "(datetime.date(2027, 1, 31), Decimal('1.10'), '1.10', (1, 2), None, "
        "(5, '5', '', '010', {'a': [True, 'no']}))"
    ]
    assert "jobs.typed  every 0.1s  20" in app.run("schedule").stdout
