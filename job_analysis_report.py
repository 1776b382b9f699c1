#!/usr/bin/env python3
"""Apply retention, then write and upload the JobAnalysis report."""

import argparse
import os
import sys
from collections.abc import Sequence

from popit import pipeline
from popit.context import open_locked_run
from popit.settings import load_settings
from popit.store import ownership
from popit.store.mail_index import select_deletable_keys
from popit.system import cli


def process_job_analysis(db_path: str | os.PathLike[str] | None = None) -> list[str]:
    """Delete expired jobs and applications, and return the UIDLs of the mail that the next sync may delete.

    The jobs are archived first, and the daily maintenance runs if it is due. `db_path` overrides the path of the jobs
    store. Raise RunLockedError if another run is in progress.
    """
    with open_locked_run(load_settings(db_path)) as run:
        pipeline.delete_expired_records(run)
        server_entries = run.mail_index.load_entries(run.mail_index.metadata.server_keys)
        return select_deletable_keys(server_entries, run.settings.retention, run.now)


def _publish_report(arguments: argparse.Namespace) -> int:
    """Sync the marks, expire records, cluster the jobs, publish the report, and return the exit status.

    `arguments.days` and `min_score` filter the report's jobs, and `db_path` overrides the jobs store. With `no_deploy`,
    the marks are not synced and the report is only written locally. A summary is printed if stdout is a terminal. Raise
    SettingsError if the stores don't exist, and RunLockedError during another run.
    """
    settings = load_settings(arguments.db_path)
    ownership.require_existing_stores(settings)
    with open_locked_run(settings) as run:
        pipeline.restore_unexpired_records(run)
        if not arguments.no_deploy:
            pipeline.sync_marks(run)
        pipeline.expire_records(run)
        pipeline.cluster_jobs(run)
        pipeline.publish_report(run, upload=not arguments.no_deploy, days=arguments.days, min_score=arguments.min_score)
    return run.report.finish()


def main(argv: Sequence[str] | None = None) -> int:
    """Sync the marks, apply retention, publish the report, and return the exit status. Errors are only logged.

    `argv` defaults to the command line. `--days` and `--min-score` filter the report's jobs, `--db-path` names the jobs
    store, and `--no-deploy` writes the report without syncing the marks or uploading.
    """
    parser = cli.CommandParser(__doc__)
    parser.add_argument("--db-path", metavar="FILE", help="the jobs store; the other stores are beside it")
    parser.add_argument("--days", type=cli.parse_days, help="show only the last so many days (default: all live jobs)")
    parser.add_argument("--min-score", type=cli.parse_score, default=0, help="show only jobs with at least this score")
    parser.add_argument("--no-deploy", action="store_true", help="write to `publish.folder`, and upload nothing")
    return cli.run_command(parser, _publish_report, argv)


if __name__ == "__main__":
    sys.exit(main())
