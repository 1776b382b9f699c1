#!/usr/bin/env python3
"""List the scored jobs and the applications, from the shell, Python or HTTP. Nothing is ever changed."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import popit  # noqa: F401  # Imported before gdata, so that an unsupported platform gets a clear error.
from gdata import GDataLockedError
from popit.errors import EXIT_FAILURE, SettingsError, convert_exception
from popit.output.api import query
from popit.output.api.formats import FORMATS, to_builtins
from popit.output.api.models import LockedResponse, QueryResponse
from popit.system import cli
from popit.system.cli import format_count

StorePath = str | os.PathLike[str] | None


def get_jobs_data(
    db_path: StorePath = None, days: int | None = None, min_score: int | None = None, search: str = ""
) -> dict[str, Any]:
    """Return a dict with "status", "jobs", their "count", the recent "applications" and "incomplete_alerts".

    "jobs" has one dict per posting, in descending rank. A posting must be at most `days` old and score at least
    `min_score`. Jobs and applications must contain every word of `search`. `db_path` is the jobs store. An argument
    that is None takes its JOBSERVE_ environment variable, or else its default. Raise SettingsError if an argument or
    the settings are invalid, and GDataLockedError if a store is locked.
    """
    return to_builtins(_query_jobs(db_path, days, min_score, search))


def get_jobs_output(
    format: str = "json",
    db_path: StorePath = None,
    days: int | None = None,
    min_score: int | None = None,
    search: str = "",
) -> str:
    """Return the result of `get_jobs_data` as text in `format`: json, csv, yaml, xml or table.

    Raise InvalidOptionError, which is a ValueError, for any other `format`.
    """
    return query.get_format(format).serialize(_query_jobs(db_path, days, min_score, search))


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Handle one HTTP request. This is the entry point for WSGI servers."""
    return _get_wsgi_app()(environ, start_response)


@cache
def _get_wsgi_app() -> WSGIApplication:
    """Return the API's Flask application, which is created on the first call."""
    from popit.output.api import server  # Deferred, because Flask is slow to import.

    return server.create_app()


def _query_jobs(db_path: StorePath, days: int | None, min_score: int | None, search: str) -> QueryResponse:
    """Load the settings, and return the matching jobs and applications. The parameters are those of `get_jobs_data`.

    Raise SettingsError if an option or the settings are invalid, and GDataLockedError if a store is locked.
    """
    days, min_score = query.resolve_int_option("days", days), query.resolve_int_option("min_score", min_score)
    return query.query_jobs(query.load_api_settings(db_path), days, min_score, search)


def _serve_api(arguments: argparse.Namespace) -> int:
    """Print the API's URL, and serve it on 127.0.0.1 at --port until interrupted.

    --days and --min-score are the defaults for requests, and --allow-host names further Host headers to accept. Raise
    SettingsError if the settings or environment variables are invalid, and PopitError if the port can't be bound.
    """
    from popit.output.api import server  # Deferred, because Flask is slow to import.

    query.load_api_settings(arguments.db_path)
    days = query.resolve_int_option("days", arguments.days)
    min_score = query.resolve_int_option("min_score", arguments.min_score)
    query.resolve_int_option("refresh_timeout")
    app = server.create_app(arguments.db_path, arguments.allow_host, default_days=days, default_min_score=min_score)
    server.serve_app(app, arguments.port)
    return 0


def _run_query(arguments: argparse.Namespace) -> QueryResponse:
    """Return the response for --show or --applications, or else the list of jobs.

    --show gives one id's postings and applications in full, and raises PopitError if there are none. --applications
    gives the applications that match --search, with their contacts, and --all extends it to the whole history. --days
    and --min-score filter only the list of jobs.
    """
    search = " ".join(arguments.search)
    if arguments.show:
        return query.query_details(query.load_api_settings(arguments.db_path), arguments.show)
    if arguments.applications:
        return query.query_applications(
            query.load_api_settings(arguments.db_path), search, include_contact=True, include_all=arguments.all
        )
    return _query_jobs(arguments.db_path, arguments.days, arguments.min_score, search)


def _warn_about_hidden_jobs(arguments: argparse.Namespace) -> None:
    """Print to stderr how many jobs `--min-score 0` would list, if any. Call this only after an empty result."""
    hidden_count = _query_jobs(arguments.db_path, arguments.days, 0, " ".join(arguments.search)).count
    if hidden_count:
        min_score = query.resolve_int_option("min_score", arguments.min_score)
        print(
            f"popit3: --min-score {min_score} hides {format_count(hidden_count, 'job')}. Use --min-score 0 to see all.",
            file=sys.stderr,
        )


def _run_command(arguments: argparse.Namespace) -> int:
    """Start the server, or print one query's response, and return the exit status.

    If a store is locked, print a LockedResponse to stderr and return EXIT_FAILURE. If --min-score hides every job, say
    so on stderr. Raise SettingsError for --all without --applications.
    """
    if arguments.all and not arguments.applications:
        raise SettingsError("--all applies only to --applications", "Add that flag")
    if arguments.serve:
        return _serve_api(arguments)
    output_format = FORMATS[arguments.format]
    try:
        response = _run_query(arguments)
    except GDataLockedError as error:
        retry_seconds = query.resolve_int_option("refresh_timeout")
        locked_response = LockedResponse(retry_after=retry_seconds, error=str(convert_exception(error)))
        sys.stderr.write(output_format.serialize(locked_response))
        return EXIT_FAILURE
    sys.stdout.buffer.write(output_format.serialize(response).encode(output_format.encoding))
    if response.jobs == [] and not arguments.show:
        _warn_about_hidden_jobs(arguments)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Print the jobs or applications, or serve them over HTTP, as `argv` specifies, and return the exit status.

    None means `sys.argv[1:]`. An error is logged and gives the status, but a usage error or --help raises SystemExit.
    """
    parser = cli.CommandParser(__doc__)
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default="json", help="default: json")
    parser.add_argument("--days", type=cli.parse_days, help="only jobs of the last so many days (default: 7)")
    parser.add_argument("--min-score", type=cli.parse_min_score, help="only jobs with at least this score (default: 5)")
    parser.add_argument("--search", nargs="+", default=[], metavar="WORDS", help="only those with all these words")
    parser.add_argument("--db-path", metavar="FILE", help="the jobs store; the other stores are beside it")
    add_mode = parser.add_mutually_exclusive_group().add_argument
    add_mode("--show", metavar="ID", help="one job or application in full, by its group, message_id or reference")
    add_mode("--applications", action="store_true", help="the applications, with contacts and the CV sent")
    parser.add_argument("--all", action="store_true", help="with --applications, the whole history; as CSV, a log")
    add_mode("--serve", action="store_true", help="answer HTTP on 127.0.0.1")
    parser.add_argument("--port", type=cli.parse_port, default=8000, help="for --serve (default: 8000)")
    parser.add_argument("--allow-host", action="append", default=[], metavar="NAME", help="another Host to answer to")
    return cli.run_command(parser, _run_command, argv)


if __name__ == "__main__":
    sys.exit(main())
