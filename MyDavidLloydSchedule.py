#!/usr/bin/env python3
"""Write and upload the David Lloyd timetable and its calendar feed."""

import argparse
import sys
from collections.abc import Sequence

from popit import pipeline
from popit.context import open_locked_run
from popit.settings import load_settings
from popit.store import ownership
from popit.system import cli


def _publish_timetable(arguments: argparse.Namespace) -> int:
    """Parse any pending mail under the run lock, publish the timetable and its feed, and return the exit status.

    They are written to `publish.folder`, and are also uploaded unless `arguments.no_deploy` is set. No mail is fetched.
    Raise PopitError if the stores are missing or another mailbox's, or if another run holds the lock.
    """
    settings = load_settings()
    ownership.require_existing_stores(settings)
    with open_locked_run(settings) as run:
        pipeline.parse_pending_mail(run)
        pipeline.publish_timetable(run, upload=not arguments.no_deploy)
    return run.report.finish()


def main(argv: Sequence[str] | None = None) -> int:
    """Publish the gym timetable and its feed, with the command-line arguments `argv`, and return the exit status."""
    parser = cli.CommandParser(__doc__)
    parser.add_argument("--no-deploy", action="store_true", help="write to `publish.folder`, and upload nothing")
    return cli.run_command(parser, _publish_timetable, argv)


if __name__ == "__main__":
    sys.exit(main())
