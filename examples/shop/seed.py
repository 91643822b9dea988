"""Dispatch a morning's work, as the shop's web application would."""

from decimal import Decimal

import jobd
from shop.jobs import Item, charge, import_prices


def main() -> None:
    tea, teapot = Item("Green tea", 3, Decimal("4.50")), Item("Teapot", 1, Decimal("24.00"))
    ids = jobd.dispatch_many(
        [
            charge.bind(1001, [tea], card_token="tok_visa"),
            charge.bind(1002, [tea, teapot], card_token="tok_busy_bank"),  # succeeds at its second attempt
            import_prices.bind("acme"),  # fails until someone supplies acme.csv
        ]
    )
    print(f"Dispatched {len(ids)} jobs. examples/README.md says what to try next.")


if __name__ == "__main__":
    main()
