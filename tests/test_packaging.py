"""Installation from a wheel and from a Git URL."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.home import ROOT
from tests.support.servers import require_program

COMMAND_NAMES = list(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"])


def run_pip(subcommand, *arguments):
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", subcommand, *options, *arguments], check=True)


def build_wheel(source_directory):
    """Build a wheel beside `source_directory`, and return its path."""
    run_pip("wheel", "--wheel-dir", source_directory.parent, source_directory)
    (wheel_path,) = source_directory.parent.glob("*.whl")
    return wheel_path


def create_git_repository(source_directory):
    """Commit the files in `source_directory` to a new repository, and return its URL for pip."""
    git = require_program("git", "git")
    for arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        subprocess.run([git, *arguments.split()], cwd=source_directory, check=True)
    return f"git+{source_directory.as_uri()}"


@pytest.mark.parametrize("create_package", [build_wheel, create_git_repository], ids=["wheel", "git"])
def test_installed_commands_run_without_the_checkout(tmp_path, create_package):
    source_directory, install_directory = tmp_path / "source", tmp_path / "install"
    shutil.copytree(ROOT, source_directory, ignore=shutil.ignore_patterns(".*", "__pycache__", "node_modules", "tests"))
    run_pip("install", "--no-compile", "--target", install_directory, create_package(source_directory))
    shutil.rmtree(source_directory)

    def run_installed_command(name, *arguments):
        environment = {"HOME": str(tmp_path), "PYTHONPATH": str(install_directory), "HF_HUB_OFFLINE": "1"}
        command = [install_directory / "bin" / name, *arguments]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    for name in COMMAND_NAMES:
        assert "usage:" in run_installed_command(name, "--help")
    report_path = run_installed_command("popit3", "demo", "out").split()[-1]
    assert "Senior Python Engineer" in (tmp_path / report_path).read_text()
