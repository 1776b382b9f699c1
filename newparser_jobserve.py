#!/usr/bin/env python3
"""Score the jobs that are waiting."""

import argparse
import sys
from collections.abc import Sequence

from popit import pipeline
from popit.context import open_locked_run
from popit.settings import load_settings
from popit.system import cli


def _rank_jobs(_: argparse.Namespace) -> int:
    """Cluster and score the stored jobs, archive those that are marked or applied for, and return the exit status.

    This holds the run lock, and may send requests to the model. It neither fetches mail nor publishes pages.
    """
    with open_locked_run(load_settings()) as run:
        pipeline.rank_jobs(run)
    return run.report.finish()


def main(argv: Sequence[str] | None = None) -> int:
    """Cluster and score the stored jobs, and return the exit status. `argv` defaults to the process's arguments."""
    return cli.run_command(cli.CommandParser(__doc__), _rank_jobs, argv)


if __name__ == "__main__":
    sys.exit(main())
