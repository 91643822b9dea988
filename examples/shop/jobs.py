"""The shop's jobs. They keep their files in .jobd/shop, under the daemon's working directory."""

import csv
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import jobd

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
    """Take the payment, then have the invoice written. jobd masks `card_token` because of its name."""
    if card_token == "tok_busy_bank" and jobd.current().attempt == 1:  # stands in for a real gateway
        raise ConnectionError("the bank did not answer")
    print(f"order {order}: charged {sum(item.amount for item in items)}")
    write_invoice.dispatch(order, items)


@jobd.job
def write_invoice(order: int, items: list[Item]) -> None:
    """Safe to run twice: the second run writes the same file."""
    lines = [f"{item.quantity:>3} x {item.name:<20}{item.amount:>8}" for item in items]
    total = f"{'Total':<26}{sum(item.amount for item in items):>8}"
    _save(f"invoice-{order}.txt", [f"Invoice for order {order}", *lines, total])


@jobd.job(fail_on=FileNotFoundError)
def import_prices(supplier: str) -> None:
    """Turn a supplier's `name,cost` rows into a price list. Without the file, more tries won't help."""
    with open(FILES / f"{supplier}.csv", newline="", encoding="utf-8-sig") as file:
        prices = {name: Decimal(cost) * Decimal("1.4") for name, cost in filter(None, csv.reader(file))}
    _save(f"prices-{supplier}.txt", [f"{name:<20}{price:>8.2f}" for name, price in prices.items()])


@import_prices.failed
def ask_for_prices(failure: jobd.Failure, supplier: str) -> None:
    print(f"no prices from {supplier}: fix {FILES / supplier}.csv, then run `jobd retry {failure.id}`")


def _save(name: str, lines: list[str]) -> None:
    FILES.mkdir(parents=True, exist_ok=True)
    (FILES / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"wrote {FILES / name}")
