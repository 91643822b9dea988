"""The shop's jobs. They keep their files in .jobd/shop, under the daemon's working directory."""

import csv
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import jobd
from shop import partners

FILES = Path(".jobd/shop")


@dataclass
class Item:
    name: str
    quantity: int
    price: Decimal

    @property
    def amount(self) -> Decimal:
        return self.quantity * self.price


@jobd.job(queue="payments")
def charge(order: int, items: list[Item], card_token: str) -> None:
    """Take the payment. jobd masks `card_token` because of its name."""
    if card_token == "tok_busy_bank" and jobd.current().attempt == 1:  # stands in for a real gateway
        raise ConnectionError("the bank did not answer")
    print(f"order {order}: charged {sum(item.amount for item in items)}")


@jobd.job
def write_invoice(order: int, items: list[Item]) -> None:
    """Safe to run twice: the second run writes the same file."""
    lines = [f"{item.quantity:>3} x {item.name:<20}{item.amount:>8}" for item in items]
    total = f"{'Total':<26}{sum(item.amount for item in items):>8}"
    _save(f"invoice-{order}.txt", [f"Invoice for order {order}", *lines, total])


@jobd.job(tries=5, backoff=[1, 10], jitter=0.2)
def sync_invoice(order: int) -> None:
    """The accounts service is flaky. The order's number in the path lets it tell a repeat."""
    partners.post(f"/invoices/{order}", {"text": (FILES / f"invoice-{order}.txt").read_text("utf-8")})


@jobd.job(lane="{tenant}", ordered=True, rate="10/s")
def send_webhook(tenant: str, event: str) -> None:
    """Each tenant gets its events in order, and one with a backlog holds up no other."""
    partners.post(f"/webhooks/{tenant}", {"id": jobd.current().id, "event": event})


def place_order(tenant: str, order: int, items: list[Item], card_token: str) -> None:
    """Each step starts once the one before has succeeded."""
    jobd.chain(
        charge.bind(order, items, card_token=card_token),
        write_invoice.bind(order, items),
        sync_invoice.bind(order),
        send_webhook.bind(tenant, f"order {order} invoiced"),
    ).dispatch()


@jobd.job(fail_on=FileNotFoundError)
def import_prices(supplier: str) -> None:
    """Start a batch with a job for each `name,cost` row. Without the file, more tries won't help."""
    with open(FILES / f"{supplier}.csv", newline="", encoding="utf-8-sig") as file:
        rows = list(filter(None, csv.reader(file)))
    jobd.batch(
        [price_row.bind(supplier, number, name, Decimal(cost)) for number, (name, cost) in enumerate(rows)],
        then=publish_prices.bind(supplier, len(rows)),
        name=f"prices from {supplier}",
        unique=f"prices-{supplier}",
    ).dispatch()


@jobd.job
def price_row(supplier: str, number: int, name: str, cost: Decimal) -> None:
    _save(f"rows/{supplier}-{number}.txt", [f"{name:<20}{cost * Decimal('1.4'):>8.2f}"])


@jobd.job
def publish_prices(supplier: str, count: int) -> None:
    rows = [(FILES / f"rows/{supplier}-{number}.txt").read_text("utf-8").rstrip() for number in range(count)]
    _save(f"prices-{supplier}.txt", rows)


@import_prices.failed
def ask_for_prices(failure: jobd.Failure, supplier: str) -> None:
    print(f"no prices from {supplier}: fix {FILES / supplier}.csv, then run `jobd retry {failure.id}`")


def _save(name: str, lines: list[str]) -> None:
    (FILES / name).parent.mkdir(parents=True, exist_ok=True)
    (FILES / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"wrote {FILES / name}")
