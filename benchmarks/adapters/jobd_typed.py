"""A job with typed arguments. It is apart so that its imports weigh on no other workload's workers."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import jobd
from benchmarks.probe import record


@dataclass
class Line:
    product: str
    price: Decimal


@jobd.job
def invoice(number: int, customer: UUID, issued: datetime, lines: list[Line]) -> None:
    if not isinstance(lines[0].price, Decimal):
        raise jobd.Fail("the arguments were not rebuilt")
    record(number)


def enqueue_many(numbers: range) -> None:
    lines = [Line(product, Decimal("9.99")) for product in ("tea", "milk", "bread")]
    jobd.dispatch_many(invoice.bind(number, UUID(int=number), datetime.now(UTC), lines) for number in numbers)
