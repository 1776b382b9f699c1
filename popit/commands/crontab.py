"""The line in the user's crontab that runs this installation every hour."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from popit import settings
from popit.errors import PopitError

_HOURLY_SCHEDULE = "17 * * * *"
_FORWARDED_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "HF_HOME", "HF_HUB_CACHE")
_MANUAL_EDIT_REMEDY = "Edit it with `crontab -e`"


def build_crontab_line(script_path: Path) -> str:
    """Return the line that runs `script_path` hourly, with this interpreter and the path variables that are set.

    Those are POPIT3_CONFIG and `_FORWARDED_VARIABLES`, made absolute.
    """
    variables = {name: os.environ[name] for name in _FORWARDED_VARIABLES if os.environ.get(name)}
    if os.environ.get("POPIT3_CONFIG"):
        variables["POPIT3_CONFIG"] = str(settings.get_settings_path())
    assignments = [f"{name}={shlex.quote(os.path.abspath(value))}" for name, value in variables.items()]
    command = " ".join([*assignments, shlex.join([sys.executable, str(script_path.absolute())])])
    escaped_command = command.replace("%", r"\%")  # cron converts an unescaped % to a newline.
    return f"{_HOURLY_SCHEDULE} {escaped_command}"


def is_available() -> bool:
    """Return True if the `crontab` program is on the PATH."""
    return shutil.which("crontab") is not None


def _read_crontab_lines() -> list[str]:
    """Return the lines of the user's crontab, or [] if there is none. Raise PopitError if it is unreadable."""
    result = subprocess.run(["crontab", "-l"], capture_output=True, text=True, errors="surrogateescape")
    if result.returncode and result.stderr.strip() and "no crontab" not in result.stderr.lower():
        raise PopitError("The crontab can't be read", _MANUAL_EDIT_REMEDY, result.stderr)
    return result.stdout.splitlines()


def _contains_path(line: str, path: Path) -> bool:
    """Return True if the shell command `line` has `path`, plain or quoted, other than as part of a longer path."""
    spellings = "|".join(map(re.escape, (str(path), shlex.quote(str(path)))))
    return bool(re.search(rf"(?<![\w./~-])(?:{spellings})(?![\w./-])", line))


def _is_own_line(line: str, script_path: Path) -> bool:
    """Return True if the crontab's `line` runs `script_path` with the current settings file, on any schedule."""
    line = line.replace(r"\%", "%")
    if line.lstrip().startswith("#") or not _contains_path(line, script_path.absolute()):
        return False
    if os.environ.get("POPIT3_CONFIG"):
        return _contains_path(line, settings.get_settings_path())
    return "POPIT3_CONFIG" not in line


def _write_crontab_lines(lines: list[str]) -> None:
    """Replace the user's crontab with `lines`. Raise PopitError on failure."""
    content = "".join(f"{line}\n" for line in lines)
    result = subprocess.run(["crontab", "-"], input=content, capture_output=True, text=True, errors="surrogateescape")
    if result.returncode:
        raise PopitError("The crontab can't be changed", _MANUAL_EDIT_REMEDY, result.stderr)


def is_installed(script_path: Path) -> bool:
    """Return True if a line of the crontab runs `script_path` with the current settings file.

    Raise PopitError if the crontab is unreadable. The `crontab` program must exist: see `is_available`.
    """
    return any(_is_own_line(line, script_path) for line in _read_crontab_lines())


def install_line(script_path: Path) -> None:
    """Append the line that runs `script_path` to the crontab, even if it is present. Raise PopitError on failure."""
    _write_crontab_lines([*_read_crontab_lines(), build_crontab_line(script_path)])


def remove_lines(script_path: Path) -> list[str]:
    """Remove each crontab line that runs `script_path` with the current settings file. Raise PopitError on failure.

    Return the remaining lines that mention PopIt3 and are not comments.
    """
    lines = _read_crontab_lines()
    other_lines = [line for line in lines if not _is_own_line(line, script_path)]
    if other_lines != lines:
        _write_crontab_lines(other_lines)
    return [line for line in other_lines if "popit3" in line.lower() and not line.lstrip().startswith("#")]
