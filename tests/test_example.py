"""The walk through examples/README.md."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness import JOBD, App, until

CHECKOUT = Path(__file__).parent.parent


@pytest.fixture
def shop(tmp_path):
    app = App(tmp_path, {})
    app.config_path.unlink()
    app.config_path = tmp_path / "config" / "jobd.yaml"
    app.env.pop("STATE_DIR", None)
    for folder in ("config", "examples"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    yield app
    app.close()


def test_the_shop_works_retries_and_leaves_a_failure_to_practise_on(shop):
    files = shop.state_dir / "shop"
    shop.run("migrate")
    shop.write_jobs("")  # `App.python` imports it
    shop.python("from shop.seed import main; main()", env={"PYTHONPATH": "examples"})
    daemon = shop.start(launcher=JOBD)
    shop.wait_drained()

    assert (files / "invoice-1001.txt").read_text().split()[-2:] == ["Total", "13.50"]
    assert (files / "invoice-1002.txt").read_text().split()[-2:] == ["Total", "37.50"]
    retried = sorted(event["job"].removeprefix("shop.jobs.") for event in daemon.events("job_will_retry"))
    assert retried == ["charge", "sync_invoice", "sync_invoice"]
    for tenant, order in [("north", 1001), ("south", 1002)]:
        synced = json.loads((files / f"received/invoices-{order}.jsonl").read_text())
        assert synced["text"] == (files / f"invoice-{order}.txt").read_text()
        webhooks = (files / f"received/webhooks-{tenant}.jsonl").read_text().splitlines()
        events = [json.loads(line)["event"] for line in webhooks]
        assert events == [f"order {order} placed", f"order {order} invoiced"]
    assert (files / "prices-hilltop.txt").read_text().split()[1::2] == ["7.00", "5.60", "3.50"]

    (failed,) = shop.json("failed")
    until(lambda: f"jobd retry {failed['id']}" in daemon.output())
    assert "FileNotFoundError" in shop.run("show", failed["id"]).stdout
    (files / "acme.csv").write_text("Green tea,3.00\n")
    shop.run("retry", failed["id"])
    shop.run("dispatch", "shop.jobs.import_prices", "globex")
    shop.wait_drained()
    assert (files / "prices-acme.txt").read_text().split() == ["Green", "tea", "4.20"]

    assert shop.count("failed") == 1
    shop.run("forget", "all", "--yes")
    assert shop.count("failed") == 0
    shop.run("terminate", "--wait")
    assert daemon.wait() == 0
