"""The manual's examples, command lines, quoted messages and links."""

import ast
import asyncio
import inspect
import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
import yaml

import jobd
import jobd.testing
from jobd.cli import app
from jobd.client import hooks
from jobd.client.jobs import registry
from jobd.config import load_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# These need Starlette, SQLAlchemy, the application's database or a daemon, so they are only compiled.
NEEDS_MORE = re.compile(r"app\.mount|after_commit=|outbox=|jobd\.result\(")
VARIABLES = {
    "ALERT_URL": "https://example.com/alert",
    "HEARTBEAT_URL": "https://example.com/beat",
    "DATABASE_URL": "sqlite:///srv/shop.db",
}
COMMANDS = typer.main.get_command(app).commands


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: str(page.relative_to(ROOT)))


@each(page for page in PAGES if blocks(page, "yaml"))
def test_yaml_loads(page, tmp_path, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    for block in blocks(page, "yaml"):
        keys = yaml.safe_load(block)
        if "scrape_configs" in keys:  # Prometheus's
            continue
        required = {"imports": "[shop.jobs]", "supervisors": "{main: {processes: 1}}"}
        path = tmp_path / "jobd.yaml"
        path.write_text(block + "".join(f"{k}: {v}\n" for k, v in required.items() if k not in keys))
        assert not load_settings(str(path), "local").warnings


def stand_ins():
    """What the examples take the reader's application to have."""
    mailer = SimpleNamespace(sent=[], send=lambda order_id, **_: mailer.sent.append(order_id))
    names = {"__name__": "shop.jobs", "jobd": jobd, "Decimal": Decimal, "mailer": mailer}
    for name in ("charge", "write_invoice", "refund", "import_row", "publish", "alert", "clean_up"):
        names[name] = jobd.job(name=f"stand_in.{name}")(lambda value: None)
    receipt = names["send_receipt"] = jobd.job(name="stand_in.receipt", queue="mail")(
        lambda order_id: mailer.send(order_id)
    )
    return names | {"checkout": receipt.dispatch, "order_ids": [1, 2], "rows": [1, 2]}


async def run_python(page):
    """A page's blocks share their names, and any test among them is called."""
    names = stand_ins()
    for block in blocks(page, "python"):
        code = compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if NEEDS_MORE.search(block):
            continue
        with jobd.testing.fake() as fake_jobs:
            if inspect.iscoroutine(awaiting := eval(code, names)):
                await awaiting
            for test in re.findall(r"^def (test_\w+)", block, re.M):
                await asyncio.to_thread(names[test], fake_jobs)


@pytest.fixture
def own_definitions():
    """Jobs, hooks and middleware would otherwise stay registered for other tests."""
    lists = [(value, value.copy()) for value in vars(hooks).values() if isinstance(value, list)]
    jobs = registry.copy()
    registry.clear()
    yield
    registry.clear()
    registry.update(jobs)
    for value, before in lists:
        value[:] = before


@each(page for page in PAGES if blocks(page, "python"))
def test_python_runs(page, own_definitions):
    asyncio.run(run_python(page))


@each(PAGES)
def test_command_lines_name_real_commands_and_flags(page):
    lines = re.findall(r"`([^`]+)`", prose(page)) + "".join(blocks(page, "sh")).splitlines()
    for line in lines:
        found = re.match(r"(?:\w+=\S+ )*(?:\S*bin/)?jobd +([a-z]+)(.*?)(?: -- .*| #.*| \| .*)?$", line)
        if not found or found[1] == "worker":  # a worker's title in `ps`
            continue
        assert found[1] in COMMANDS, line
        known = {flag for parameter in COMMANDS[found[1]].params for flag in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", found[2])) <= known | {"--help"}, line


@each(PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], link


def test_every_page_and_command_is_listed():
    readme, commands = prose(ROOT / "README.md"), prose(ROOT / "docs/commands.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
    assert [name for name in COMMANDS if f"`jobd {name}" not in commands] == []


def test_troubleshooting_quotes_real_messages():
    source = "".join(file.read_text() for file in ROOT.glob("jobd/**/*.py"))
    quotes = set(re.findall(r"^\| `([^`]+)` \|", prose(ROOT / "docs/troubleshooting.md"), re.M))
    quotes.remove("Read-only file system")  # the kernel's
    assert [part for quote in quotes for part in quote.split("…") if part.strip() not in source] == []
