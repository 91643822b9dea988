"""How many workers each of a supervisor's pools should have."""

import heapq
import math
from collections.abc import Sequence

from msgspec import Struct

from jobd.core.settings import SupervisorSettings

_SHORTEST_RUN = 0.0001


class Load(Struct, frozen=True):
    size: int
    """Workers now."""
    jobs: int
    """Ready or running."""
    run_time: float


def layout(supervisor: SupervisorSettings) -> list[tuple[tuple[str, ...], int]]:
    """Each pool's queues, and the size that it starts at."""
    queues = supervisor.queues
    if supervisor.balance == "off":
        return [(queues, supervisor.min_processes)]
    if supervisor.balance == "auto":
        return [((queue,), supervisor.min_processes) for queue in queues]
    each, extra = divmod(supervisor.max_processes, len(queues))
    return [((queue,), each + (place < extra)) for place, queue in enumerate(queues)]


def scales(supervisor: SupervisorSettings) -> bool:
    return sum(size for _, size in layout(supervisor)) < supervisor.max_processes


def shares(loads: Sequence[Load], supervisor: SupervisorSettings) -> list[int]:
    """Every pool gets the minimum. Each further worker goes where most work waits for each worker."""
    by_time = supervisor.auto_scaling_strategy == "time"
    work = [load.jobs * (max(load.run_time, _SHORTEST_RUN) if by_time else 1) for load in loads]
    sizes = [supervisor.min_processes] * len(loads)
    bids = [(-work[pool] / (size + 0.5), pool) for pool, size in enumerate(sizes)]
    heapq.heapify(bids)
    spare = supervisor.max_processes - sum(sizes)
    while bids and spare > 0:
        _, pool = heapq.heappop(bids)
        if sizes[pool] < math.ceil(loads[pool].jobs / supervisor.concurrency):
            sizes[pool] += 1
            spare -= 1
            heapq.heappush(bids, (-work[pool] / (sizes[pool] + 0.5), pool))
    return sizes


def rebalance(loads: Sequence[Load], supervisor: SupervisorSettings) -> list[int]:
    """One step from the present sizes towards the shares."""
    shift, wanted = supervisor.balance_max_shift, shares(loads, supervisor)
    sizes = [max(min(load.size, share), load.size - shift) for load, share in zip(loads, wanted, strict=True)]
    for pool in sorted(range(len(sizes)), key=lambda pool: sizes[pool] - wanted[pool]):
        sizes[pool] += max(0, min(wanted[pool] - sizes[pool], shift, supervisor.max_processes - sum(sizes)))
    return sizes
