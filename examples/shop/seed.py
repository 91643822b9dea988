"""Dispatch a morning's work, as the shop's web application would."""

from decimal import Decimal

import jobd
from shop.jobs import FILES, Item, import_prices, place_order, send_webhook


def main() -> None:
    tea, teapot = Item("Green tea", 3, Decimal("4.50")), Item("Teapot", 1, Decimal("24.00"))
    FILES.mkdir(parents=True, exist_ok=True)
    (FILES / "hilltop.csv").write_text("Oolong,5.00\nSencha,4.00\nStrainer,2.50\n")
    with jobd.transaction():  # nothing is stored if this block raises
        for tenant, order, items, card_token in [
            ("north", 1001, [tea], "tok_visa"),
            ("south", 1002, [tea, teapot], "tok_busy_bank"),  # charged at its second attempt
        ]:
            send_webhook.dispatch(tenant, f"order {order} placed")
            place_order(tenant, order, items, card_token)
        import_prices.dispatch("hilltop")
        import_prices.dispatch("acme")  # fails until someone supplies acme.csv
    print("Dispatched two orders and two imports. examples/README.md says what to try next.")


if __name__ == "__main__":
    main()
