"""The systems, and the suites that compare them."""

from benchmarks import stores
from benchmarks import workloads as work
from benchmarks.suite import Suite, Target
from benchmarks.trial import System

JOBD = System("jobd-sqlite", "jobd_app", stores.sqlite)
HUEY = System("huey-sqlite", "huey_app", stores.sqlite, {"BENCH_FSYNC": "off"})
HUEY_FSYNC = System("huey-sqlite-fsync", "huey_app", stores.sqlite, {"BENCH_FSYNC": "on"})
CELERY = System("celery-redis", "celery_app", stores.redis)

SUITES = {
    "sqlite": Suite(
        workloads={
            work.drain: [JOBD, HUEY, HUEY_FSYNC],
            work.dispatch: [JOBD, HUEY, HUEY_FSYNC],
            work.bulk_dispatch: [JOBD],
            work.pickup: [JOBD, HUEY, HUEY_FSYNC],
            work.memory: [JOBD, HUEY, HUEY_FSYNC, CELERY],
        },
        targets=[
            Target(JOBD, work.DRAIN, "at least", 6, [HUEY]),
            Target(JOBD, work.DISPATCH, "at least", 1, [HUEY_FSYNC]),
            Target(JOBD, work.BULK_DISPATCH, "at least", 25, [HUEY_FSYNC], rival_figure=work.DISPATCH),
            Target(JOBD, work.PICKUP_P50, "at most", 0.1, [HUEY]),
            Target(JOBD, work.MEMORY, "at most", 0.6, [CELERY]),
        ],
    ),
}
