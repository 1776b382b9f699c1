#!/usr/bin/env python3
"""Print the jobs in a JobServe mail (.eml) or page (.html) as a JSON list."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from popit.errors import MailParseError, PopitError, SettingsError
from popit.mail.forwarding import OriginalMessage
from popit.mail.message import Mail
from popit.parsing.alerts import ParsedAlert, parse_alert
from popit.parsing.jobserve import BOARD
from popit.store.models import MailKind
from popit.system import cli


def _parse_alert_file(path: Path) -> ParsedAlert:
    """Parse the file at `path` as a JobServe alert: an HTML page if it ends in .html or .htm, and otherwise a mail.

    An application's confirmation gives no jobs. Raise MailParseError if the file can't be parsed.
    """
    content = path.read_bytes()
    mail = Mail(b"Content-Type: text/html\n\n" + content if path.suffix.lower() in (".html", ".htm") else content)
    if BOARD.parser and BOARD.parser.classify_subject(mail) == MailKind.APPLICATION:
        return ParsedAlert({})
    return parse_alert(OriginalMessage(mail), BOARD)


def _print_jobs(arguments: argparse.Namespace) -> int:
    """Print the jobs in `arguments.file` as JSON. Then raise PopitError if only part of it could be parsed.

    Raise SettingsError if the file does not exist, and PopitError, printing nothing, if it can't be parsed at all.
    """
    path: Path = arguments.file
    if not path.is_file():
        raise SettingsError("There is no such file", "Name an .eml or .html file", path)
    try:
        alert = _parse_alert_file(path)
    except MailParseError as error:
        raise PopitError(f"The file can't be parsed: {error}", "Try a smaller one", path) from error
    parsed_jobs = alert.adverts
    print(msgspec.json.format(msgspec.json.encode(parsed_jobs)).decode())
    if alert.has_unparsed_jobs:
        problem = f"{len(alert.jobs) - len(parsed_jobs)} of the {len(alert.jobs)} jobs in it can't be read"
        raise PopitError(f"The file was parsed in part: {problem}", "Open it in a mail program", path)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Print the jobs in the JobServe mail or page that `argv` names as JSON, and return the exit status.

    An error is logged and gives a non-zero status. A usage error or `--help` raises SystemExit.
    """
    parser = cli.CommandParser(__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    return cli.run_command(parser, _print_jobs, argv)


if __name__ == "__main__":
    sys.exit(main())
