import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobd import config
from jobd.config.alerts import ALERTS
from jobd.config.schema import FILE, QUEUE, SUPERVISOR
from jobd.core.errors import ConfigError
from jobd.core.settings import QueueLimits, QueueSettings, StoreAddress, SupervisorSettings

READERS = config.load_settings, config.load_client_settings, config.load_store_address, config.load_state_dir
IMPORTS = "imports: [shop.jobs]\n"
MINIMAL = IMPORTS + "supervisors: {main: {}}\n"
SHOP = """\
name: shop
imports: [shop.jobs]
state_dir: /var/lib/shop
x-patient: &patient {tries: 5, timeout: 100}
queues:
  high: {wait_alert: 30s}
  default: {max_size: 1_000}
  media: {retry_after: 20m}
supervisors:
  general:
    <<: *patient
    queue: high, default
    balance: auto
    max_processes: ${SHOP_WORKERS:-10}
    tries: 7
  media: {queue: media, timeout: 15m, memory: 1GB, backoff: [1, 2m]}
environments:
  "*": {media: {processes: 0}}
  local:
  production:
    general: {processes: 20, queue: [default]}
    mail: {queue: mail, timeout: 5, tries: "${SHOP_TRIES}"}
"""


@pytest.fixture(autouse=True)
def _clean_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("JOBD_ENV", "JOBD_CONFIG", "SHOP_WORKERS", "SHOP_TRIES"):
        monkeypatch.delenv(name, raising=False)


def load(text, environment=None, reader=config.load_settings):
    Path("jobd.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return reader("jobd.yaml", environment)


def faults(*args, **options):
    with pytest.raises(ConfigError) as caught:
        load(*args, **options)
    return str(caught.value).replace(os.path.abspath("jobd.yaml") + ":", "").splitlines()


def supervisor(keys):
    return f"{IMPORTS}supervisors:\n  main: {{{keys}}}\n"


def test_defaults(tmp_path):
    loaded = load(MINIMAL)
    assert loaded.supervisors == {"main": SupervisorSettings("main")}
    assert loaded.queues == {"default": QueueSettings(80)}
    assert loaded.client.store == StoreAddress(f"sqlite://{tmp_path}/.jobd/jobd.db", "jobd")
    assert loaded.release.path == (str(tmp_path),)
    assert os.path.samefile(loaded.release.python, sys.executable)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_whole_file(encoding):
    loaded = load(SHOP.replace("\n", "\r\n").encode(encoding))
    assert list(loaded.supervisors.values()) == [
        SupervisorSettings("general", ("high", "default"), "auto", 1, 10, tries=7, timeout=100),
        SupervisorSettings("media", ("media",), timeout=900, memory=2**30, backoff=(1, 120)),
    ]
    assert loaded.queues == {
        "high": QueueSettings(120, 30),
        "default": QueueSettings(120),
        "media": QueueSettings(1200),
        "mail": QueueSettings(30),
    }
    assert loaded.client.queues["default"] == QueueLimits(1000)
    assert loaded.client == load(SHOP, reader=config.load_client_settings)


def test_environments(monkeypatch):
    assert list(load(SHOP, "staging").supervisors) == ["general"]
    monkeypatch.setenv("JOBD_ENV", "production")
    assert "SHOP_TRIES to be set, found it unset" in faults(SHOP)[0]
    monkeypatch.setenv("SHOP_TRIES", "9")
    general, _, mail = load(SHOP).supervisors.values()
    assert (general.queues, general.max_processes, mail.tries) == (("default",), 20, 9)
    [fault] = faults(SHOP.replace('"*"', "staging"), "prodution")
    assert fault.endswith("found 'prodution' (did you mean 'production'?)")
    [warning] = load(MINIMAL + "environments: {local: {mian: {}}}", "local").warnings
    assert "did you mean 'main'" in warning


def test_variables_are_substituted_once_and_stay_text(monkeypatch):
    monkeypatch.setenv("SHOP_WORKERS", "a: [${B}")
    assert load(MINIMAL + "state_dir: /${SHOP_WORKERS}/$${C}").state_dir == "/a: [${B}/${C}"


def test_a_horizon_block():
    loaded = load(supervisor("connection: redis, balance: false, maxProcesses: '010', maxTime: 0, sleep: 3"))
    assert loaded.supervisors["main"] == SupervisorSettings("main", max_processes=10)
    assert [line.split(": ")[1] for line in loaded.warnings] == [
        "supervisors.main.connection",
        "supervisors.main.sleep",
    ]


@pytest.mark.parametrize(
    ("keys", "change", "expected"),
    [
        ("processes: 4", "", (4, 4)),
        ("max_processes: 4", "", (1, 4)),
        ("processes: 4, min_processes: 2", "", (2, 4)),
        ("processes: 4", "max_processes: 8", (1, 8)),
        ("max_processes: 4", "processes: 8", (8, 8)),
        ("balance: auto, queue: [a, b], processes: 4", "", (1, 4)),
        ("balance: simple, queue: [a, b]", "", (1, 2)),
    ],
)
def test_process_counts(keys, change, expected):
    main = load(supervisor(keys) + f"environments: {{local: {{main: {{{change}}}}}}}").supervisors["main"]
    assert (main.min_processes, main.max_processes) == expected


BOMB = "x-0: &a0 {tries: 1}\n" + "".join(f"x-{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
FAULTS = {
    r"3: supervisors.main.timout: .*did you mean 'timeout'": supervisor("timout: 5"),
    r"3: supervisors.main.maxJobs: expected each key once": supervisor("max_jobs: 1, maxJobs: 2"),
    r"tries: expected a whole number of at least 0, found a list": supervisor("tries: [1]"),
    r"balance: .*did you mean 'auto'": supervisor("balance: atuo"),
    r"timeout: expected a time of at least 1ms": supervisor("timeout: 0"),
    r"queue: expected a name .* found 'a b'": supervisor("queue: a b"),
    r"either processes or max_processes, found 2 and 3": supervisor("processes: 2, max_processes: 3"),
    r"at least 4 \(min_processes 2 for": supervisor("balance: auto, queue: [a, b], min_processes: 2"),
    r"at least 2 \(one for each": supervisor("balance: simple, queue: [a, b], processes: 1"),
    r"only ones with 0 processes": supervisor("processes: 0"),
    r"1: supervisors: expected a supervisor to run": IMPORTS,
    r"1: imports: expected the modules": "supervisors: {main: }",
    r"3: .*'main'.*'default' \(60s, line 4\), found 60s.* to 80s or .* 40s": supervisor("")
    + "retry_after: 60",
    r"'default' \(9s, line 3\)": MINIMAL + "queues: {default: {retry_after: 9}}\nretry_after: 99",
    r"3: environments.b.main.nice: expected": MINIMAL + "environments: {local: , b: {main: {nice: x}}}",
    r"3: alerts: expected a webhook, a command": MINIMAL + "alerts: {grace: 5}",
    r"3: alerts.command: expected a list.*no shell": MINIMAL + "alerts: {command: mail -s jobd ops}",
    r"3: name: expected 1 to 40": MINIMAL + "name: Shop",
    r"3: python: .*no executable": MINIMAL + "python: jobd.yaml",
    r"4: path: .*nothing at .*/missing": MINIMAL + "path:\n- missing",
    r"did you mean \$\{HOME\}": MINIMAL + "state_dir: $HOME/jobd",
    r"3: name: .*found another \$\{": MINIMAL + "name: ${A:-${B}}",
    r"found the tag '!env'": MINIMAL + "name: !env shop",
    r"3: not valid YAML.*quote a variable": supervisor("tries: ${N:-1}"),
    r"2: not valid YAML.*not tabs": "supervisors:\n\tmain: {}",
    r"2: not valid YAML.*quote the pattern": "environments:\n  *: {}",
    r"3: expected UTF-8": (MINIMAL + "# café au lait").encode("latin-1"),
    r"non-breaking space": "name:\xa0shop\n" + MINIMAL,
    r"Markdown fence": f"```yaml\n{MINIMAL}```",
    r"1: expected a mapping": "- a",
    r"at most 1 MB": "#" * (2**20 + 1),
    r"50000 values": BOMB,
    r"40 levels": "- " * 400_000,
    r"levels|nesting": "[" * 500_000,
    r"what aliases stand for": "&a {<<: *a}",
}


@pytest.mark.parametrize("pattern", FAULTS)
def test_one_mistake_gives_one_fault(pattern):
    [fault] = faults(FAULTS[pattern])
    assert re.search(pattern, fault)


def test_all_faults_come_together_and_each_reader_checks_only_its_keys():
    text = SHOP.replace("tries: 7", "tries: x").replace("30s", "soon").replace("imports", "import")
    assert [fault.split(":")[0] for fault in faults(text)] == ["1", "2", "6", "15"]
    assert len(load(text, "production", config.load_client_settings).queues) == 4
    assert load(text + "queues: 1", None, config.load_store_address).name == "shop"
    assert load(text + "store: ${SHOP_TRIES}", None, config.load_state_dir) == "/var/lib/shop"


@pytest.mark.parametrize("reader", READERS)
def test_state_dir_is_absolute_outside_local(reader):
    [fault] = faults(MINIMAL + "state_dir: state", "production", reader)
    assert fault.startswith("3: state_dir: expected an absolute path")


@pytest.mark.parametrize("url", ["sqlite:///srv/a.db", "sqlite:////srv/a.db"])
def test_a_named_store_needs_no_state_dir(url):
    store = load(f"store: {url}", "production", config.load_client_settings).store
    assert store == config.parse_store_address(url, "jobd") == StoreAddress("sqlite:///srv/a.db")


@pytest.mark.parametrize(
    "url", ["amqp://u:hunter2@h", "u:hunter2@h", "sqlite://u:hunter2@h", "a://${hunter2"]
)
def test_a_store_fault_shows_no_password(url):
    with pytest.raises(ConfigError, match="store: expected") as caught:
        config.parse_store_address(url, "jobd")
    assert "hunter2" not in str([caught.value, faults(f"{MINIMAL}store: {url}")])


def test_search_order(tmp_path, monkeypatch):
    Path("config").mkdir()
    for name in ("config/jobd.yaml", "jobd.yaml"):
        Path(name).touch()
        assert config.locate(None) == str(tmp_path / name)
    monkeypatch.setenv("JOBD_CONFIG", "gone.yaml")
    assert config.locate("jobd.yaml") == str(tmp_path / "jobd.yaml")
    with pytest.raises(ConfigError, match=r"gone.yaml, which \$JOBD_CONFIG"):
        config.locate(None)


def test_a_later_load_follows_a_switched_symlink(tmp_path, monkeypatch):
    for release, extra in (("one", ""), ("two", "state_dir: /var/lib/shop\npython: python")):
        (tmp_path / release).mkdir()
        (tmp_path / release / "jobd.yaml").write_text(MINIMAL + extra)
        (tmp_path / release / "python").symlink_to(sys.executable)
    current = tmp_path / "current"
    current.symlink_to("one")
    monkeypatch.chdir(current)
    monkeypatch.setenv("PWD", str(current))
    path, directory = config.locate(None), config.working_directory()
    with pytest.raises(ConfigError, match="current is a symlink"):
        config.load_settings(path, None, directory)
    current.unlink()
    current.symlink_to("two")
    release = config.load_settings(path, None, directory).release
    assert (release.path, release.python) == ((f"{tmp_path}/two",), f"{tmp_path}/two/python")


def test_the_manual_has_every_key_and_an_example_that_loads():
    manual = (Path(__file__).parent.parent / "docs/configuration.md").read_text()
    assert [key for key in (*FILE, *QUEUE, *SUPERVISOR) if f"`{key}`" not in manual] == []
    assert load(manual.split("```yaml")[1].split("```")[0]).supervisors


PIECES = re.findall(r"[\w.]+|\s+|.", SHOP)
ODDITIES = [
    *FILE,
    *SUPERVISOR,
    "",
    "~",
    "[]",
    "{}",
    "? []",
    "<<",
    "*patient",
    "!!null ",
    '"\\0"',
    "0",
    "${X}",
]
edits = st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(ODDITIES) | st.text(max_size=4))


@settings(derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=HealthCheck)
@given(st.lists(edits, min_size=1, max_size=3))
def test_only_config_error_escapes(changes):
    text = "".join((dict(enumerate(PIECES)) | dict(changes)).values())
    for reader in READERS:
        try:
            load(text, None, reader)
        except ConfigError as error:
            lines = str(error).split("\n")
        else:
            continue
        assert all(re.search(r"jobd\.yaml:\d+: \S", line) for line in lines)


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ("{every: 1}", "job: expected a job's name"),
        ("{job: j}", "either cron or every, found neither"),
        ("{job: j, every: 1, cron: '@daily'}", "found both"),
        ("{job: j, every: 0}", "at least 100ms"),
        ("{job: j, every: 1d, timezone: UTC}", "expected cron with a time zone"),
        ("{job: j, cron: '61 * * * *'}", "bad minute"),
        ("{job: j, cron: '0 0 30 2 *'}", "bad day-of-month"),
        ("{job: j, cron: '* * * * * *'}", "use `every`"),
        ("{job: j, cron: */5 * * * *}", "quote the expression"),
        ("{job: j, cron: '@daily', timezone: Europe/Pari}", "did you mean 'Europe/Paris'"),
        ("{job: j, every: 1, args: 5}", "expected a list"),
    ],
)
def test_a_schedule_entry_at_fault(entry, fault):
    (found,) = faults(f"{MINIMAL}schedule:\n  nightly: {entry}\n")
    assert found.startswith("4: ")
    assert fault in found


def test_outbox_urls_get_one_spelling_and_are_never_echoed():
    urls = "[sqlite+pysqlite:////srv/a.db, 'postgresql+psycopg://u:p@db/shop', 'postgres://u:p@db/shop']"
    assert load(f"{MINIMAL}outbox: {urls}").outbox == ("sqlite:///srv/a.db", "postgresql://u:p@db/shop")
    (found,) = faults(f"{MINIMAL}outbox: mysql://u:hunter2@db/shop")
    assert "hunter2" not in found


@pytest.mark.parametrize(
    "url", ["h/hunter2", "file:///hunter2", "http://u:hunter2@h", "http://h:hunter2", "http://h/hunter2 x"]
)
def test_an_alert_url_at_fault_is_not_echoed(url):
    (found,) = faults(f"{MINIMAL}alerts:\n  webhook: {url}")
    assert "alerts.webhook: expected an http" in found
    assert "hunter2" not in found


def test_the_page_on_alerts_has_every_key_and_an_example_that_loads(monkeypatch):
    page = (Path(__file__).parent.parent / "docs/alerts.md").read_text()
    assert [key for key in ALERTS if f"`{key}`" not in page] == []
    for name in ("ALERT_URL", "HEARTBEAT_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1/hunter2")
    loaded = load(MINIMAL + page.split("```yaml")[1].split("```")[0])
    assert loaded.alerts.webhook == "http://127.0.0.1/hunter2"
    assert "hunter2" not in repr(loaded)


def test_an_outbox_may_share_the_stores_server_but_not_its_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    (found,) = faults(f"{MINIMAL}store: sqlite://{tmp_path}/a.db\noutbox: sqlite://{tmp_path}/link/a.db")
    assert "outbox: expected the application's own database" in found
    assert load(f"{MINIMAL}store: postgresql://db/shop\noutbox: postgresql://db/shop").outbox


def test_dispatch_knows_of_an_outbox_without_its_variable():
    assert load(MINIMAL + "outbox: ${SHOP_TRIES}", reader=config.load_client_settings).uses_outbox
    assert not load(MINIMAL, reader=config.load_client_settings).uses_outbox
