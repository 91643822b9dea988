import tempfile
from pathlib import Path

import pytest

from jobd.cli.checklist import unmet_items
from jobd.config import load_settings

ALERTS = {"command": ["true"], "heartbeat": "https://example.com/beat"}
SOUND = {
    "main": {"memory": 512},
    "store": "sqlite:///jobs.db",  # never opened; unlike the temporary folder, the root isn't tmpfs
    "alerts": ALERTS,
    "queues": {"default": {"max_size": 10, "wait_alert": 60}},
}


@pytest.fixture
def unmet(local_app):
    def unmet(**changes):
        local_app.configure(**SOUND | {"state_dir": str(local_app.state_dir)} | changes)
        return unmet_items(load_settings(str(local_app.config_path), "production"))

    local_app.state_dir.chmod(0o2770)
    return unmet


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"alerts": {"heartbeat": ALERTS["heartbeat"]}}, "no webhook or command"),
        ({"alerts": {"webhook": "https://example.com/hook"}}, "no heartbeat"),
        ({"queues": {"default": {"max_size": 10}}}, "no wait_alert on queue default,"),
        ({"queues": {name: {"wait_alert": 9} for name in ("default", "b")}}, "max_size on queues default, b"),
        ({"main": {}}, "no memory limit on supervisor main,"),
    ],
)
def test_each_omission_gives_its_one_warning(unmet, changes, warning):
    [found] = unmet(**changes)
    assert warning in found


def test_state_dir_must_be_closed_to_others_if_it_exists(unmet, local_app):
    assert unmet() == unmet(state_dir=str(local_app.root / "absent")) == []
    local_app.state_dir.chmod(0o755)
    [found] = unmet()
    assert "open to other users" in found


def test_a_store_in_memory_is_found_through_a_symlink(unmet, tmp_path):
    if " /dev/shm tmpfs " not in Path("/proc/mounts").read_text():
        pytest.skip("needs a tmpfs at /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (tmp_path / "link").symlink_to(folder)
        [found] = unmet(store=f"sqlite://{tmp_path}/link/new/jobs.db")
    assert "in memory (tmpfs)" in found


def test_check_warns_only_outside_local_and_still_passes(local_app):
    local_app.write_jobs("@jobd.job\ndef ping(): ...")
    local_app.configure(state_dir=str(local_app.state_dir))
    assert local_app.json("check")["warnings"] == []
    assert "warning: alerts has no heartbeat" in local_app.run("check", "--env", "production").stderr
