"""The systems, and the suites that compare them."""

from benchmarks import batches, bodies, lanes, scale, scenarios, stores, wide
from benchmarks import workloads as work
from benchmarks.suite import Limit, Suite, Target
from benchmarks.trial import WORKERS, System

JOBD = System("jobd-sqlite", "jobd_app", stores.sqlite)
JOBD_REDIS = System("jobd-redis", "jobd_app", stores.redis)
JOBD_POSTGRES = System("jobd-postgres", "jobd_app", stores.postgres)
HUEY = System("huey-sqlite", "huey_app", stores.sqlite, {"BENCH_FSYNC": "off"})
HUEY_FSYNC = System("huey-sqlite-fsync", "huey_app", stores.sqlite, {"BENCH_FSYNC": "on"})
CELERY = System("celery-redis", "celery_app", stores.redis, share=0.06)
HUEY_REDIS = System("huey-redis", "huey_app", stores.redis, share=0.2)
RQ = System("rq-redis", "rq_app", stores.redis, share=0.03)
PGQUEUER = System("pgqueuer", "pgqueuer_app", stores.postgres)
TASKIQ = System("taskiq-redis", "taskiq_app", stores.redis, share=0.2)
SAQ = System("saq-redis", "saq_app", stores.redis)
DRAMATIQ = System("dramatiq-redis", "dramatiq_app", stores.redis, share=0.15)
POOL = System("bare-pool", "pool_app", stores.file)

JOBD_ON_EACH_STORE = [JOBD, JOBD_REDIS, JOBD_POSTGRES]
REDIS_PEERS = [CELERY, DRAMATIQ, RQ, HUEY_REDIS, TASKIQ]


def alone(
    workloads: list[work.Workload], ceilings: dict[str, float], shares: dict[str, float] | None = None
) -> Suite:
    """A suite for jobd on each store, with the most that each figure may be in any round.

    `shares` are the least that rates may be, as parts of the same store's plain drain.
    """
    return Suite(
        dict.fromkeys(workloads, JOBD_ON_EACH_STORE),
        [
            Limit(system, figure, "at most", most, max)
            for system in JOBD_ON_EACH_STORE
            for figure, most in ceilings.items()
        ]
        + [
            Target(system, figure, "at least", share, [system], rival_figure=work.DRAIN)
            for system in JOBD_ON_EACH_STORE
            for figure, share in (shares or {}).items()
        ],
    )


def wide_targets(system: System) -> list[Target | Limit]:
    rate, tenth_rate = (wide.backlog_rate(jobs, wide.LONG_STRETCH) for jobs in (1_000_000, 100_000))
    memory, tenth_memory = map(wide.backlog_memory, (1_000_000, 100_000))
    return [
        Target(system, rate, "at least", 0.8, [system], tenth_rate),
        Target(system, memory, "at most", 1.05, [system], tenth_memory),
        Limit(system, wide.IDLE, "at most", 0.5, max),
        Limit(system, wide.IDLE_DELAYED, "at most", 0.5, max),
        Target(system, wide.STATUS, "at most", 0.5, [system], wide.CELERY_HELP),
        Target(system, wide.FAILED, "at most", 0.5, [system], wide.CELERY_HELP),
    ]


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
    "redis": Suite(
        workloads={
            work.drain: [JOBD_REDIS, *REDIS_PEERS],
            work.dispatch: [JOBD_REDIS, *REDIS_PEERS],
            work.short_pickup: [JOBD_REDIS, CELERY],
            scenarios.all_due_at_once: [JOBD_REDIS],
        },
        targets=[
            Target(JOBD_REDIS, work.DRAIN, "at least", 6, REDIS_PEERS),
            Target(JOBD_REDIS, work.DISPATCH, "at least", 1.5, [CELERY, DRAMATIQ, RQ, TASKIQ]),
            Target(JOBD_REDIS, work.DISPATCH, "at least", 0.8, [HUEY_REDIS]),  # a bare round trip
            Target(JOBD_REDIS, work.PICKUP_P50, "at most", 0.8, [CELERY]),
            Limit(JOBD_REDIS, scenarios.LONGEST_SCRIPT, "at most", 20, max),
        ],
    ),
    "postgres": Suite(
        workloads={work.drain: [JOBD_POSTGRES, PGQUEUER], work.dispatch: [JOBD_POSTGRES, PGQUEUER]},
        targets=[
            Target(JOBD_POSTGRES, work.DRAIN, "at least", 2, [PGQUEUER]),
            Target(JOBD_POSTGRES, work.DISPATCH, "at least", 1, [PGQUEUER]),
        ],
    ),
    "concurrency": Suite(
        workloads={
            work.async_waits: [JOBD, TASKIQ, SAQ],
            work.blocking_waits: [JOBD, DRAMATIQ],
            work.cpu_jobs: [JOBD, POOL],
        },
        targets=[
            Limit(JOBD, work.ASYNC_WAITS, "at least", 0.9 * WORKERS * work.TASKS / bodies.WAIT),
            Target(JOBD, work.ASYNC_WAITS, "at least", 1, [TASKIQ, SAQ]),
            Limit(JOBD, work.BLOCKING_WAITS, "at least", 0.9 * WORKERS * work.THREADS / bodies.WAIT),
            Target(JOBD, work.CPU_JOBS, "at least", 0.95, [POOL]),
        ],
    ),
    "operations": alone(
        [scenarios.reload_gap, scenarios.high_behind_empty, scenarios.high_behind_10_ms, scenarios.retry_all],
        {
            scenarios.RELOAD_GAP: 100,
            scenarios.HIGH_BEHIND_EMPTY: 20,
            scenarios.HIGH_BEHIND_10_MS: 20 + 10,
            scenarios.RETRY_ALL: 5,
        },
    ),
    "lanes": alone(
        [
            lanes.plain,
            lanes.beside_delayed,
            lanes.beside_rated,
            lanes.one_job_each,
            lanes.ordered,
            lanes.behind_full_lane,
        ],
        {lanes.BEHIND_FULL_LANE: 50, lanes.IDLE_DELAYED: 0.5, lanes.IDLE_RATED: 0.5},
        {lanes.ONE_JOB_EACH: 0.5, lanes.BESIDE_DELAYED: 0.9, lanes.BESIDE_RATED: 0.9},
    ),
    "scale": alone([scale.full_store, scale.emptied_store], dict.fromkeys([scale.STATUS, *scale.PAGES], 200)),
    "batches": Suite(
        workloads={
            lanes.plain: JOBD_ON_EACH_STORE,
            batches.batch: JOBD_ON_EACH_STORE,
            batches.import_time: [JOBD],
        },
        targets=[
            *(
                Target(system, batches.BATCH, "at least", 0.7, [system], rival_figure=work.DRAIN)
                for system in JOBD_ON_EACH_STORE
            ),
            Limit(JOBD, batches.IMPORT, "at most", 50),
        ],
    ),
    "wide": Suite(
        dict.fromkeys(wide.WORKLOADS, JOBD_ON_EACH_STORE),
        [target for system in JOBD_ON_EACH_STORE for target in wide_targets(system)],
    ),
}
