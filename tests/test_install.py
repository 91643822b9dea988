"""Installing as users do: into an empty virtual environment, with dependencies from pip's index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import App, until

CHECKOUT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    call(*PIP, "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def as_git_url(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Everything"]):
        call(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def package_files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


def install(publish, tmp_path, *options):
    """Returns the virtual environment, which has every file of the package."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(CHECKOUT / "jobd", source / "jobd", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(*PIP, "--python", venv / "bin" / "python", "install", "--no-compile", *options, publish(source))

    (installed,) = venv.glob("lib/python*/site-packages/jobd")
    assert package_files(installed) == package_files(source / "jobd")
    assert {Path("py.typed"), Path("store/sql/sqlite.sql")} <= package_files(installed)
    shutil.rmtree(source)
    return venv


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_url_installs_the_whole_package(tmp_path):
    assert (install(as_git_url, tmp_path, "--no-deps") / "bin" / "jobd").exists()


def test_a_fresh_install_runs_the_starter_job(tmp_path):
    venv, project = install(as_wheel, tmp_path), tmp_path / "project"
    project.mkdir()
    app = App(project, {})
    app.config_path.unlink()
    app.env.pop("PYTHONPATH", None)
    jobd, there = venv / "bin" / "jobd", {"cwd": project, "env": app.env}
    call(jobd, "init", **there)
    job_id = call(jobd, "dispatch", "jobs.greet", "world", **there).strip()
    log = tmp_path / "log"
    with log.open("w") as output:
        daemon = subprocess.Popen([jobd, "run"], stdout=output, stderr=output, **there)
    try:
        until(lambda: "Hello, world!" in log.read_text() or daemon.poll() is not None)
        daemon.terminate()
        assert daemon.wait(30) == 0, log.read_text()
    finally:
        daemon.kill()
    assert f"job_succeeded job=jobs.greet queue=default id={job_id}" in log.read_text()
