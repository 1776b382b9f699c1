#!/usr/bin/env python3
"""Route the stored mail to its handlers, then score the jobs. The mailbox is not contacted."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from popit.context import open_locked_run, run_raw_store_recovery
from popit.settings import Settings, load_settings
from popit.sources import files
from popit.store import ownership
from popit.system import cli


def _explain_mail(settings: Settings, path_or_key: str) -> int:
    """Print how each mail in the file `path_or_key`, or the stored mail with that key, is parsed, and return 0."""
    from popit.commands import explain  # Defers the parsers' regular expressions.

    explain.explain_mail(settings, path_or_key)
    return 0


def _export_mail(settings: Settings, output_path: Path) -> int:
    """Write the raw store as an mbox at `output_path`, print the mail count if stdout is a terminal, and return 0.

    Raise SettingsError if `output_path` is an existing file that is not empty.
    """
    mail_count = files.export_mail(settings.paths.raw, output_path)
    if sys.stdout.isatty():
        print(f"Done: {cli.format_count(mail_count, 'mail')} written to {output_path}.")
    return 0


def _process_mail(settings: Settings, arguments: argparse.Namespace) -> int:
    """Import any files in `arguments.paths`, parse the stored mail, rank the jobs, and return the exit status.

    Ranking may make model requests, but no page is published. With `arguments.reprocess`, all mail is parsed again.
    With `arguments.accept_loss`, lost mail is no longer reported. Raise RunLockedError during another run.
    """
    from popit import pipeline  # Not needed by --explain or --export.

    if arguments.paths:
        ownership.create_explicit_store(settings)
    with open_locked_run(settings, verify_all_stores=arguments.reprocess) as run:
        if arguments.paths or arguments.accept_loss:
            pipeline.import_mail(run, arguments.paths, accept_loss=arguments.accept_loss)
        run_raw_store_recovery(run)
        pipeline.parse_stored_mail(run)
        pipeline.rank_jobs(run)
    return run.report.finish()


def _run_selected_mode(arguments: argparse.Namespace) -> int:
    """Explain, export or process the mail, as `arguments` select, and return the exit status."""
    settings = load_settings(dbfile=arguments.dbfile)
    if arguments.explain:
        return _explain_mail(settings, arguments.explain)
    if arguments.export:
        return _export_mail(settings, arguments.export)
    return _process_mail(settings, arguments)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `popit3-process` with `argv` (default: the command line), and return its exit status.

    It parses the stored mail and ranks the jobs, or explains or exports mail. An error is logged, not raised.
    """
    parser = cli.CommandParser(__doc__)
    parser.add_argument("--dbfile", metavar="FILE", help="the raw store; the other stores are beside it")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--reprocess", action="store_true", help="parse all the stored mail again")
    modes.add_argument(
        "--import",
        dest="paths",
        nargs="+",
        type=Path,
        default=[],
        metavar="PATH",
        help="first store the mail in .eml files, mbox files, Maildirs or a backup of the raw store",
    )
    modes.add_argument("--export", type=Path, metavar="FILE", help="only write the raw store as an mbox")
    modes.add_argument("--explain", metavar="FILE|KEY", help="only show how one mail is routed, parsed and scored")
    modes.add_argument("--accept-loss", action="store_true", help="stop reporting mail that the raw store has lost")
    return cli.run_command(parser, _run_selected_mode, argv)


if __name__ == "__main__":
    sys.exit(main())
