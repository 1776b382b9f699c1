"""Loading and saving of the credentials in ~/.netrc and ~/.openai.

The standard `netrc` module is not used: it fails on ordinary comments, includes passwords in its error messages, and
cannot edit the file.
"""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from popit.errors import SettingsError
from popit.system import files

# "abcd efgh ijkl mnop": users paste an app password with the spaces that the provider displays.
APP_PASSWORD_PATTERN = re.compile(r"[a-z0-9]{4}(?:[ \xa0]+[a-z0-9]{4}){3}", re.I)

_SECRET_FILE_MODE = 0o600
_KEYWORDS_BY_FIELD = {"user": "login", "account": "account", "password": "password"}

_WHITESPACE = r"[ \t\r\n\ufeff]"
# The next keyword, such as `machine`, after any whitespace and # comments.
_KEYWORD_TOKEN = re.compile(rf"(?:{_WHITESPACE}|#[^\r\n]*)*+([^ \t\r\n]+)")
# The next value: `secret`, `two\ words` or `"two words"`. It may start with #.
_VALUE_TOKEN = re.compile(rf'{_WHITESPACE}*+("(?:\\.|[^"\\\n])*"|(?:\\.|[^ \t\r\n])+)')
_UNQUOTED_APP_PASSWORD_TOKEN = re.compile(rf"{_WHITESPACE}*+({APP_PASSWORD_PATTERN.pattern})(?!\S)", re.I)
_MACDEF_END = re.compile(r"\n[ \t\r]*\n|\Z")  # A blank line, or the end of the file.
# A value that needs no quotes: `secret`, but not `two words`, `#1` or `a"b`.
_BARE_VALUE = re.compile(r'[^\s"\\#][^\s"\\]*')

_API_KEY_COMMENT = re.compile(r"(^|\s)#.*", re.MULTILINE)
_API_KEY_LINE = re.compile(
    r"""
    (?: (?:export\s+)? \w*key \s*[=:]\s* )?  # `export OPENAI_API_KEY=` or `api_key: `
    ["']? (?P<key>[!\#-&(-~]+) ["']?         # `sk-123`: visible ASCII other than quotes
    """,
    re.I | re.VERBOSE,
)


@dataclass
class NetrcEntry:
    """The credentials for one machine in a netrc file."""

    machine: str
    user: str = ""
    account: str = ""
    password: str = field(default="", repr=False)
    # The start and end offsets of each value in the file's text, by field name.
    spans: dict[str, tuple[int, int]] = field(default_factory=dict, repr=False)

    @property
    def client_id(self) -> str:
        """The OAuth client ID if `password` is a refresh token (`account` is `MSAL:ID`), otherwise ""."""
        prefix, _, client_id = self.account.partition(":")
        return client_id.strip() if prefix.upper() == "MSAL" else ""


class _TextEdit(NamedTuple):
    """The replacement of the text between the offsets `start` and `end`."""

    start: int
    end: int
    replacement: str


def find_mailbox_entry(machine: str, user: str = "") -> NetrcEntry | None:
    """Return the last netrc entry for `machine`, preferring one for `user`, and then one with a refresh token.

    Return None only if `machine` has no entry for any user.
    """
    entries = _load_machine_entries(machine, user)
    oauth_entries = [entry for entry in entries if entry.client_id]
    preferred_entries = oauth_entries or entries
    return preferred_entries[-1] if preferred_entries else None


def find_web_entry(host: str) -> NetrcEntry | None:
    """Return the last netrc entry for `host` that has no refresh token, which only the OAuth server may receive."""
    entries = _load_machine_entries(host)
    return next((entry for entry in reversed(entries) if not entry.client_id), None)


def list_users(machine: str) -> list[str]:
    """Return the login of each netrc entry for `machine`, in file order. An entry with no login gives ""."""
    return [entry.user for entry in _load_machine_entries(machine)]


def save_entry(old_entry: NetrcEntry | None, new_entry: NetrcEntry) -> None:
    """Give `old_entry` the values of `new_entry` in ~/.netrc, or add `new_entry` if `old_entry` is not in the file.

    The entry is found by machine, user and account, and keeps its machine. All other bytes of the file are preserved.
    The write is atomic, and a new file has mode 0600.
    """
    text = _read_netrc()
    entries = _parse_netrc(text)
    # The file may have changed since `old_entry` was parsed, so its spans are unreliable.
    current_entry = _find_same_entry(old_entry, entries) if old_entry else None
    if current_entry:
        edits = _build_update_edits(current_entry, new_entry)
    else:
        edits = [_build_insertion_edit(new_entry, text, entries)]
    for edit in sorted(edits, reverse=True):  # Last first, so that the remaining offsets stay valid.
        text = text[: edit.start] + edit.replacement + text[edit.end :]
    files.write_atomically(_get_netrc_path(), text.encode(errors="surrogateescape"), _SECRET_FILE_MODE)


def save_password(machine: str, user: str, password: str) -> None:
    """Set the `password` of `user` on `machine` in ~/.netrc. Other users' entries and OAuth entries are preserved."""
    password_entries = [
        entry
        for entry in _load_machine_entries(machine, user)
        if entry.user.lower() == user.lower() and not entry.client_id
    ]
    old_entry = password_entries[-1] if password_entries else None
    save_entry(old_entry, NetrcEntry(machine.lower(), user, old_entry.account if old_entry else "", password))


def load_openai_key() -> str:
    """Return the API key from OPENAI_API_KEY, or else from ~/.openai, or "" if there is none.

    Comments, quotes and a prefix such as `OPENAI_API_KEY=` are ignored. Raise SettingsError for any other text.
    """
    key_path = _get_openai_key_path()
    text = os.environ.get("OPENAI_API_KEY", "").strip()
    if not text and key_path.exists():
        text = key_path.read_text(encoding="utf-8-sig", errors="replace")
    text = _API_KEY_COMMENT.sub("", text).strip()
    if not text:
        return ""
    match = _API_KEY_LINE.fullmatch(text)
    if not match:
        raise SettingsError(
            "The OpenAI key in OPENAI_API_KEY or ~/.openai cannot be parsed",
            "Put the key alone in ~/.openai, saved as UTF-8",
        )
    return match["key"]


def save_openai_key(key: str) -> None:
    """Replace the content of ~/.openai with `key`, atomically. A new file has mode 0600."""
    files.write_atomically(_get_openai_key_path(), f"{key}\n".encode(), _SECRET_FILE_MODE)


def get_secret_paths() -> tuple[Path, Path]:
    """Return the paths of ~/.netrc and ~/.openai."""
    return _get_netrc_path(), _get_openai_key_path()


def find_exposed_files(*extra_paths: Path) -> list[Path]:
    """Return those of ~/.netrc, ~/.openai and `extra_paths` that are group-readable or world-readable."""
    exposing_bits = stat.S_IRGRP | stat.S_IROTH
    secret_paths = (*get_secret_paths(), *extra_paths)
    return [path for path in secret_paths if path.exists() and path.stat().st_mode & exposing_bits]


def _get_netrc_path() -> Path:
    return Path("~/.netrc").expanduser()


def _get_openai_key_path() -> Path:
    return Path("~/.openai").expanduser()


def _read_netrc() -> str:
    """Return the text of ~/.netrc, or "" if it is missing. Raise SettingsError if it has NULs, as UTF-16 does."""
    try:
        text = _get_netrc_path().read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""
    if "\0" in text:
        raise SettingsError("The netrc file is not UTF-8", "Save ~/.netrc as UTF-8")
    return text


def _load_machine_entries(machine: str, user: str = "") -> list[NetrcEntry]:
    """Return the entries in ~/.netrc for `user` on `machine` or, if there are none, all entries for `machine`."""
    entries = [entry for entry in _parse_netrc(_read_netrc()) if entry.machine == machine.lower()]
    return [entry for entry in entries if user and entry.user.lower() == user.lower()] or entries


def _parse_netrc(text: str) -> list[NetrcEntry]:
    """Parse the netrc `text` into its entries, after a placeholder entry for any values before the first `machine`.

    The placeholder and `default` have an empty `machine`, so that no host receives their passwords.
    """
    entries = [NetrcEntry("")]  # Receives any values that precede the first `machine`.
    offset = 0
    while keyword_match := _KEYWORD_TOKEN.match(text, offset):
        keyword, offset = keyword_match[1].lower(), keyword_match.end()
        if keyword == "default":
            entries.append(NetrcEntry("", spans={"default": keyword_match.span(1)}))
        elif keyword == "macdef":
            offset = next(_MACDEF_END.finditer(text, offset)).end()
        elif value_match := _match_value_token(keyword, text, offset):
            offset = value_match.end()
            value = _unquote_value(value_match[1])
            field_name = "user" if keyword == "login" else keyword
            if field_name == "machine":
                entries.append(NetrcEntry(value.lower()))
            elif field_name in _KEYWORDS_BY_FIELD:
                setattr(entries[-1], field_name, value)
            entries[-1].spans[field_name] = value_match.span(1)
    return entries


def _match_value_token(keyword: str, text: str, offset: int) -> re.Match[str] | None:
    """Return a match whose group 1 is the next value in `text` from `offset`, with any quotes, or None if none is left.

    If `keyword`, which precedes the value, is "password", an app password may contain unquoted spaces.
    """
    if keyword == "password" and (match := _UNQUOTED_APP_PASSWORD_TOKEN.match(text, offset)):
        return match
    return _VALUE_TOKEN.match(text, offset)


def _unquote_value(token: str) -> str:
    """Return `token` without its enclosing double quotes and backslash escapes."""
    escaped_value = re.sub(r'^"(.*)"$', r"\1", token)
    return re.sub(r"\\(.)", r"\1", escaped_value)


def _quote_value(value: str) -> str:
    """Return `value` as a netrc token, quoted and escaped if necessary."""
    if _BARE_VALUE.fullmatch(value):
        return value
    escaped_value = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped_value}"'


def _find_same_entry(target: NetrcEntry, entries: list[NetrcEntry]) -> NetrcEntry | None:
    """Return the last of `entries` with the machine, user and account of `target`, or None."""
    for entry in reversed(entries):
        if (entry.machine, entry.user, entry.account) == (target.machine, target.user, target.account):
            return entry
    return None


def _build_update_edits(current_entry: NetrcEntry, new_entry: NetrcEntry) -> list[_TextEdit]:
    """Build the edits that give `current_entry` the user, account and password of `new_entry`."""
    _, machine_end = current_entry.spans["machine"]
    edits = []
    for field_name, keyword in _KEYWORDS_BY_FIELD.items():
        value = getattr(new_entry, field_name)
        if value == getattr(current_entry, field_name):
            continue
        if field_name in current_entry.spans:
            edits.append(_TextEdit(*current_entry.spans[field_name], _quote_value(value)))
        else:
            edits.append(_TextEdit(machine_end, machine_end, f" {keyword} {_quote_value(value)}"))
    return edits


def _build_insertion_edit(new_entry: NetrcEntry, text: str, entries: list[NetrcEntry]) -> _TextEdit:
    """Build the edit that adds `new_entry` to `text`: before any `default` among `entries`, otherwise at the end."""
    values_by_keyword = {keyword: getattr(new_entry, field_name) for field_name, keyword in _KEYWORDS_BY_FIELD.items()}
    tokens = " ".join(f"{keyword} {_quote_value(value)}" for keyword, value in values_by_keyword.items() if value)
    line = f"machine {new_entry.machine} {tokens}\n"
    for entry in entries:
        if "default" in entry.spans:  # Other programs ignore any entry that follows it.
            default_start, _ = entry.spans["default"]
            return _TextEdit(default_start, default_start, line)
    separator = "\n\n" if text.strip() else ""  # The blank line also terminates a macdef.
    return _TextEdit(len(text), len(text), separator + line)
