"""Jobs that keep their own account of their runs, and the audit of that account."""

from jobd.store.contract import Selection

JOBS = """
import fcntl
import psutil

ledger = os.open(NOTES + ".ledger", os.O_RDWR | os.O_CREAT)

@jobd.job(tries=0)
def work(number):
    try:  # the kernel holds the lock for as long as this run may be alive
        fcntl.lockf(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
    except OSError:
        note("overlap", number)
    try:
        if number % 10 == 0:
            time.sleep(0.001)
        runs = int.from_bytes(os.pread(ledger, 1, number))
        os.pwrite(ledger, bytes([min(255, runs + 1)]), number)
    finally:
        fcntl.lockf(ledger, fcntl.LOCK_UN, 1, number)

@jobd.job(tries=0)
def probe(outage):
    note(f"probe {outage}", time.monotonic())

@jobd.job(tries=0)
def witness(turn):
    # Runs, with a subprocess that shares its lock, until the fault of this turn has struck.
    with open(f"{NOTES}.{turn}", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            note("overlap", f"witness {turn}")
        child = subprocess.Popen(["sleep", "60"], pass_fds=[lock.fileno()])
        try:
            note(f"start {turn}", os.getpid(), os.getppid())
            wait_for(f"gate-{turn}")
            note(f"end {turn}", os.getpid())
        finally:
            child.kill()
            child.wait()

@jobd.job(tries=0)
def contested(turn):
    # The first run's failure stays with a frozen daemon until another holds the lease.
    first = not os.path.exists(f"{NOTES}.{turn}")
    open(f"{NOTES}.{turn}", "w").close()
    note(f"start {turn}", os.getpid(), os.getppid())
    if first:
        freeze_between_writes(psutil.Process().parent())
        raise jobd.Fail("stale")
    wait_for(f"gate-{turn}")
    note(f"end {turn}", os.getpid())

def freeze_between_writes(daemon):
    # Frozen with SQLite's write lock, it would keep the others from taking its lease.
    store = os.path.join(os.path.dirname(NOTES), "store.db")
    with open(store + "-gate", "a") as gate, open(store + "-write", "a") as write:
        for lock in (gate, write):
            fcntl.flock(lock, fcntl.LOCK_EX)
        daemon.suspend()
        while any(psutil.Process(thread.id).status() != "stopped" for thread in daemon.threads()):
            time.sleep(0.001)
"""


def audit(app, jobs):
    """Of jobs numbered from 0, once the store has drained. A failed record is not a loss."""
    runs = (app.root / "notes.ledger").read_bytes().ljust(jobs, b"\0")
    records = [app.show(job.id) for job in app.client.store.walk("failed", Selection(job="jobs.work"))]
    failed = {record["args"][0]: record["reason"] for record in records}
    return {
        "lost": [number for number in range(jobs) if not runs[number] and number not in failed],
        "overlapping": [number for [number] in app.notes("overlap")],
        "failed": failed,
        "repeated": sum(count > 1 for count in runs),
    }


def audit_witnesses(app, faults):
    """Of the job that each turn's fault was aimed at, once the store has drained."""
    found = {"kills_that_hit": 0, "unfinished": [], "held_up": [], "cut_short": []}
    for turn, fault in enumerate(faults):
        starts, ends = ([pid for pid, *_ in app.notes(f"{edge} {turn}")] for edge in ("start", "end"))
        if starts and not ends:
            found["unfinished"].append(turn)
        if fault == "kill_worker":
            found["kills_that_hit"] += starts[0] not in ends
        elif fault in ("slow_job", "terminate", "reload") and not (len(starts) == 1 and starts == ends):
            found["held_up" if fault == "slow_job" else "cut_short"].append(turn)
    stale = app.client.store.walk("failed", Selection(job="jobs.contested"))
    return found | {"stale_outcomes": [app.show(job.id)["args"][0] for job in stale]}
