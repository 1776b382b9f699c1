"""Import of mail from .eml files, mbox files, Maildirs and backups of the raw store, and export to an mbox."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gdata import GDataDamagedError
from popit.context import RunContext
from popit.errors import PopitError, SettingsError
from popit.mail.fingerprint import BOM, build_content_key, compute_checksum, compute_fingerprint
from popit.sources import mbox, sync
from popit.sources.client import MAX_MAIL_BYTES
from popit.sources.sync import IncomingMessage
from popit.store import raw_mail
from popit.store.mail_index import IndexEntry
from popit.system import cli

_FILE_PREFIX_BYTES = 1000  # Enough to detect a file's format.
_GDBM_MAGIC_PATTERN = re.compile(rb"[\xcd-\xd1]\x9a\x57\x13|\x13\x57\x9a[\xcd-\xd1]")
_MBOX_START_PATTERN = re.compile(rb"\s*From (?!\s*:)")
# Thunderbird's ">From - date" line before the headers, which would hide them.
_ESCAPED_FROM_LINE_PATTERN = re.compile(rb"\A(From .*\n)?>From - .*\n")
_HEADER_PATTERN = re.compile(rb"\s*(From |[!-9;-~]+[ \t]*:)")


def _read_file_prefix(path: Path) -> bytes:
    """Return the first `_FILE_PREFIX_BYTES` bytes of the file at `path`, from which its format is detected."""
    with path.open("rb") as stream:
        return stream.read(_FILE_PREFIX_BYTES)


def read_mail_file(path: Path) -> Iterator[bytes]:
    """Yield the mails in the .eml or mbox file at `path`.

    Raise PopitError if it has neither format, has lines that end in CR alone, or is a single mail of over 200 MB.
    """
    prefix = _read_file_prefix(path).removeprefix(BOM)
    if b"\r" in prefix[:-1] and b"\n" not in prefix:
        raise PopitError("A file's lines end in CR alone", "Save it with LF or CRLF line ends", path)
    if _MBOX_START_PATTERN.match(prefix) and path.suffix.lower() != ".eml":
        yield from mbox.read_mbox(path)
    elif not (_HEADER_PATTERN.match(prefix) or _ESCAPED_FROM_LINE_PATTERN.match(prefix)):
        raise PopitError("A file doesn't start with a mail header", "Save the mail as .eml or mbox", path)
    elif path.stat().st_size > MAX_MAIL_BYTES:
        raise PopitError("A mail of over 200 MB can't be stored", "Omit it from --import", path)
    else:
        yield _ESCAPED_FROM_LINE_PATTERN.sub(rb"\1", path.read_bytes())


def _read_backup(path: Path, entries: dict[str, IndexEntry], stored_checksums: set[str]) -> Iterator[IncomingMessage]:
    """Yield each mail in the raw store's backup at `path`, stored or not, and add its checksum to `stored_checksums`.

    A mail keeps its key, unless `entries`, the mail index by key, has a different mail under it. It then gets a key
    derived from its content. So do the mails salvaged from a damaged backup, which are yielded only if they are not in
    `stored_checksums`. Raise PopitError if the backup is undamaged but has no mail.
    """
    content = None
    try:
        for key, content in raw_mail.iter_mails(path):
            is_key_available = key not in entries or entries[key].mail_id == compute_fingerprint(content)
            yield IncomingMessage(key if is_key_available else build_content_key(content), content, len(content))
            stored_checksums.add(compute_checksum(content))
        if content is None:
            raise PopitError("A store holds no mail", "Name a copy of the raw store, .email3.mail.gdbm", path)
    except GDataDamagedError:
        for content in raw_mail.salvage_mails(path) if path.stat().st_size else ():
            if compute_checksum(content) not in stored_checksums:
                yield IncomingMessage.from_content(content)


def _read_new_mails(path: Path, stored_checksums: set[str]) -> Iterator[IncomingMessage]:
    """Yield the mails in the .eml or mbox file at `path` whose checksums are not in `stored_checksums`.

    Each has a key derived from its content. `stored_checksums` is not modified. Raise PopitError for a file that
    `read_mail_file` rejects.
    """
    for content in read_mail_file(path):
        # An export removes a mail's BOM and adds a missing final newline, so the stored mail may be any of these.
        variants = (content, BOM + content, content.removesuffix(b"\n"))
        if stored_checksums.isdisjoint(map(compute_checksum, variants)):
            yield IncomingMessage.from_content(content)


def _list_mail_files(path: Path) -> list[Path]:
    """Return the Maildir, .eml and mbox files under the directory `path`, sorted, or [`path`] if it is no directory.

    Files whose names start with "." are skipped. Raise SettingsError if a directory has none and is not a Maildir.
    """
    if not path.is_dir():
        return [path]
    mail_paths = sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not file.name.startswith(".")
        and (file.parent.name in ("cur", "new") or file.suffix.lower() in (".eml", ".mbox") or file.name == "mbox")
    )
    if not mail_paths and not (path / "cur").is_dir():
        raise SettingsError("A directory holds no mail", "Name a Maildir, or a directory of .eml or .mbox files", path)
    return mail_paths


def import_mail(run: RunContext, paths: Sequence[Path]) -> None:
    """Add the new mail in the files and directories at `paths` to the raw store and mail index, without parsing it.

    A file may be .eml, mbox or a raw store's backup. One that fails is recorded in `run.report` and skipped. Raise
    SettingsError, before storing anything, if a path is missing or a directory has no mail.
    """
    if missing_paths := [path for path in paths if not path.exists()]:
        cause = "The path does not exist, so there is nothing to import"
        raise SettingsError(cause, "Correct the argument of --import", missing_paths[0])
    mail_paths = [
        file for path in paths for file in _list_mail_files(path) if file.resolve() != run.paths.raw.resolve()
    ]
    entries = run.mail_index.load_entries()
    stored_checksums = {entry.checksum for entry in entries.values()}

    def iter_messages() -> Iterator[IncomingMessage]:
        """Yield the mails to store from each of `mail_paths`, according to its format."""
        for path in mail_paths:
            try:
                if _GDBM_MAGIC_PATTERN.match(_read_file_prefix(path)) or ".gdbm" in path.suffixes:
                    yield from _read_backup(path, entries, stored_checksums)
                else:
                    yield from _read_new_mails(path, stored_checksums)
            except (PopitError, OSError) as error:
                run.report.record_failure(error)

    sync.store_messages(run, cli.show_progress(iter_messages(), "Importing"), from_server=False)


def export_mail(raw_store_path: Path, output_path: Path) -> int:
    """Write the mails in `raw_store_path` to a new mboxrd file at `output_path`, and return their count.

    Raise SettingsError if `output_path` is a non-empty file. If the export fails, the partial file is deleted.
    """
    if output_path.is_file() and output_path.stat().st_size:
        raise SettingsError("The export would overwrite a file", "Give --export a new path", output_path)
    mail_count = 0
    with open(os.open(output_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as stream:
        try:
            for _, content in cli.show_progress(raw_mail.iter_mails(raw_store_path), "Exporting"):
                stream.write(mbox.format_mbox_entry(content))
                mail_count += 1
            stream.flush()
        except BaseException:
            if output_path.is_file():
                output_path.unlink()  # A partial export is indistinguishable from a complete one.
            raise
    return mail_count
