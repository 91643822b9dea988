"""Jobs that keep their own account of their runs, and the audit of that account."""

from jobd.store.contract import Selection

JOBS = """
import fcntl

ledger = os.open(NOTES + ".ledger", os.O_RDWR | os.O_CREAT)

@jobd.job(tries=0)
def work(number, slow=False):
    try:  # the kernel holds the lock for as long as this run may be alive
        fcntl.lockf(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
    except OSError:
        note("overlap", number)
    try:
        if slow or number % 10 == 0:
            time.sleep(0.15 if slow else 0.001)
        runs = int.from_bytes(os.pread(ledger, 1, number))
        os.pwrite(ledger, bytes([min(255, runs + 1)]), number)
    finally:
        fcntl.lockf(ledger, fcntl.LOCK_UN, 1, number)

@jobd.job(tries=0)
def probe(outage):
    note(f"probe {outage}", time.monotonic())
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
