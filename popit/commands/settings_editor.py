"""Creation of the settings file, and edits that preserve its comments."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import tomlkit

from popit import settings
from popit.output.render import TEMPLATE_DIRECTORY
from popit.system import credentials, files

type SettingValue = str | int | bool | list[str]


def create_settings_file() -> None:
    """Write the settings template to the settings path, replacing any file. Only the user can read a new file."""
    settings.get_settings_path().parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(settings.get_settings_path(), (TEMPLATE_DIRECTORY / "config.toml").read_bytes(), 0o600)


def _resolve_key(name: str, table: Mapping[str, Any]) -> str:
    """Return the key in `table` that equals the lower-case `name` apart from case and outer spaces, or else `name`."""
    return next((key for key in table if key.strip().lower() == name), name)


def _uncomment_example(text: str, section: str, name: str) -> str:
    """Return the TOML `text` with the example of `name` in `section` uncommented, unless that setting is already set.

    The new value then replaces the example. If both were kept, uncommenting the example would duplicate the key.
    """
    document = tomlkit.parse(text)
    table = document.get(_resolve_key(section, document), {}) if section else document
    if _resolve_key(name, table) in table:
        return text
    table_start = rf"^\[{section}\]\n" if section else r"\A"
    example_pattern = rf"({table_start}(?:(?!#? ?\[).*\n)*?)# ({name} = )"
    return re.sub(example_pattern, r"\1\2", text, count=1, flags=re.M)


def update_settings_file(section: str, **values: SettingValue) -> None:
    """Set `values` in the table `section` of the settings file, adding the table if it is missing.

    A `section` of "" is the top level. The file must exist. Its comments are kept, and `values` are not validated.
    """
    text = settings.get_settings_path().read_text(encoding="utf-8-sig").replace("\xa0", " ")
    for name in values:
        text = _uncomment_example(text, section, name)
    document = tomlkit.parse(text)
    table = document.setdefault(_resolve_key(section, document), tomlkit.table()) if section else document
    for name, value in values.items():
        table[_resolve_key(name, table)] = value
    files.write_atomically(settings.get_settings_path(), tomlkit.dumps(document).encode(), 0o600)


@contextmanager
def roll_back_on_error() -> Iterator[None]:
    """Restore the settings file, ~/.netrc and ~/.openai if the block raises, and propagate the exception.

    Any of them that the block created is deleted. A prompt can therefore save the user's answer, and then test it.
    """
    original_contents = {
        path: path.read_bytes() if path.exists() else None
        for path in (settings.get_settings_path(), *credentials.get_secret_paths())
    }
    try:
        yield
    except BaseException:
        for path, content in original_contents.items():
            if content is None:
                path.unlink(missing_ok=True)
            elif content != path.read_bytes():
                files.write_atomically(path, content, 0o600)
        raise
