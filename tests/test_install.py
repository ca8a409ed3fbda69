"""The package as a user gets it: with no extras, and away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[1]


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def wheel(folder):
    uv("build", "--out-dir", folder, REPOSITORY)  # built from the source archive, which is so checked too
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{REPOSITORY.as_uri()}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    return folder


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_runs_the_demo(source, venv, tmp_path):
    python, ecb = venv / "bin" / "python", venv / "bin" / "ecb"
    uv("pip", "install", "--python", python, "--reinstall-package", "ecb-dask", source(tmp_path))
    assert run(python, "-c", "import ecb_dask; print(ecb_dask.__file__)", cwd=tmp_path).startswith(str(venv))
    assert "%" in run(ecb, "demo", cwd=tmp_path)

    files = [*REPOSITORY.glob("cluster_configs/*.yaml"), *REPOSITORY.glob("pipelines/*.sbatch")]
    listed = [line.split()[0] for line in run(ecb, "template").splitlines()]
    assert sorted(listed) == sorted(file.name for file in files)
