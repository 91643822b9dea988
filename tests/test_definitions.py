"""Mistakes that are caught where a job is defined."""

from pathlib import Path

import pytest

import jobd
from jobd.core.records import decode_payload


def test_two_functions_behind_one_decorators_wrapper_do_not_share_a_name():
    def careless(function):
        def wrapper(*args):
            return function(*args)

        return wrapper

    def email(user): ...
    def delete(user): ...

    jobd.job(careless(email))
    with pytest.raises(jobd.ConfigError, match=r"functools\.wraps"):
        jobd.job(careless(delete))


def test_a_hook_that_could_never_be_called_is_refused():
    @jobd.job
    def hooked(n): ...

    with pytest.raises(jobd.ConfigError, match="extra"):
        hooked.failed(lambda failure, n, extra: None)


def test_a_path_comes_back_as_a_path():
    @jobd.job
    def reads(file: Path): ...

    body = reads.bind(Path("/a/b")).body.encode()
    assert reads.signature.decode(decode_payload(body), body) == ((Path("/a/b"),), {})
    assert reads.signature.parse(["/a/b"]) == ((Path("/a/b"),), {})


def test_jobs_in_a_folder_without_an_init_file_are_found(local_app):
    (local_app.root / "jobs/billing").mkdir(parents=True)
    local_app.write_jobs("@jobd.job\ndef charge(): ...", "jobs/billing/cards.py")
    assert local_app.json("check")["jobs"] == ["jobs.billing.cards.charge"]
