"""Store URLs: what is read from them, and that no mistake in one shows its password."""

import traceback

import pytest

from jobd.config import parse_store_address
from jobd.core.errors import ConfigError
from jobd.core.masking import MASK
from jobd.store import open_store
from jobd.store.redis.address import read_url
from jobd.store.urls import label_of, without_password


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2",
        "redis://:hunter2/x@host",
        "redis://:x@hunter2@host",
        "redis://:x?hunter2@host",
        "redis://:x#hunter2@host",
        "redis://:hunter2@host:99999",
        "redis://:hunter2@[host]",
        "redis://:hunter2@host/zero",
        "redis:/:hunter2@host",
        "reddis://:hunter2@host",
        "redis://host:6380,password=hunter2,ssl=True",
        "redis://host;pwd=hunter2",
        "redis://host?password=x&hunter2=y",
        "redis://host?password=x&hunter2",
        "redis://host?db=hunter2",
        "redis://:hunter2@host?decode_responses=True",
        "redis://:hunter2@host?ssl_ca_certs=/ca.pem",
        "redis+unix://:hunter2@run/redis.sock",
        "redis+unix:///run/redis.sock&password=hunter2",
        "redis+sentinel://:hunter2@host",
        "redis+sentinel://host/main&sentinel_password=hunter2",
        "postgresql://host/db&password=hunter2",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError, match="store: ") as caught:
        open_store(parse_store_address(url, "shop"))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("password", ["[hunter2]", "hun[ter2", "a:b,c&d=e+f", "hunter\u21002"])
def test_a_password_is_read_as_typed(password):
    url = parse_store_address(f"redis://me:{password}@[::1]:7/2", "shop").url
    assert read_url(url) == (
        [{"username": "me", "password": password, "host": "::1", "port": 7, "db": 2}],
        None,
    )
    assert label_of(url) == "redis://[::1]:7/2"


def test_a_sentinel_url_names_hosts_service_and_database():
    hosts, service = read_url("redis+sentinel://a:1,b:2/main/3")
    assert hosts == [{"host": "a", "port": 1, "db": 3}, {"host": "b", "port": 2, "db": 3}]
    assert service == "main"


def test_every_password_is_masked_whole():
    url = "redis+sentinel://:a%2Fb@host/main?sentinel_password=a%2Fb+long"
    assert without_password("a/b, a%2Fb, a/b long", url) == f"{MASK}, {MASK}, {MASK}"
