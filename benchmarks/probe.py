"""The work of every job: append 24 bytes to a file in memory."""

import os
import struct
import time

# The job's number, its worker's pid, and its start on the monotonic clock, which all processes share.
RECORD = struct.Struct("qqd")

_descriptor: int | None = None


def record(number: int) -> None:
    global _descriptor
    started = time.monotonic()
    if _descriptor is None:
        _descriptor = os.open(os.environ["BENCH_RECORDS"], os.O_WRONLY | os.O_APPEND)
    os.write(_descriptor, RECORD.pack(number, os.getpid(), started))
