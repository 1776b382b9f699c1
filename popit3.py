#!/usr/bin/env python3
"""The hourly run: sync the mailbox, parse the new mail, expire, score, publish and notify."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from popit.context import open_locked_run
from popit.errors import SettingsError
from popit.settings import Settings, load_settings
from popit.sources import sync
from popit.sources.account import Account, AccountOverrides
from popit.store import ownership
from popit.system import cli

# Each handler returns the exit status. It imports its command's module itself, so that the hourly run loads no other
# command, and --fetch-only does not load the pipeline.

_ACCOUNT_FLAG_HELP = {
    "--machine": "the netrc entry to use (default: the host)",
    "--host": "the mail server",
    "--port": "its TLS port",
    "--user": "the mailbox's address",
    "--client-id": "the app registration's id",
    "--authority": "the sign-in's URL",
    "--dbfile": "the raw store; the other stores are beside it",
}
_COMMANDS_BY_MODE = {"show": ("status",), "new_stores": ("login",)}  # The subcommands that accept a mode flag.
_DISMISSAL_REASONS = ("role", "pay", "location", "seniority", "terms", "company")
_EDIT_FLAG_HELP = {
    "title": "the job's title",
    "company": "the employer",
    "location": "where the job is",
    "pay": "such as '£600 a day'",
    "interview": "such as '2027-01-14 14:00' or '14 Jan 2pm'; 'none' removes it",
    "note": "a note to add",
}
_MARK_ACTIONS = ("star", "dismiss", "ignore", "done", "clear", "applied", "interview", "offer", "rejected", "withdrawn")


def _get_account_overrides(arguments: argparse.Namespace) -> AccountOverrides:
    return AccountOverrides(**{name: getattr(arguments, name) for name in AccountOverrides._fields})


def _prepare_account(arguments: argparse.Namespace) -> tuple[Settings, Account]:
    """Load the settings and the account, and return them with the account flags in `arguments` applied.

    With --new-stores, also create the stores' directory, and record it on disk as this mailbox's store location.
    """
    settings = load_settings(dbfile=arguments.dbfile)
    account = Account.from_settings(settings, _get_account_overrides(arguments))
    settings.mailbox = account.mailbox
    if arguments.new_stores:
        ownership.reset_location(settings, account.identity)
    return settings, account


def _handle_default(arguments: argparse.Namespace) -> int:
    """Run the hourly pipeline, or the mode that a flag selects, and return the exit status.

    --show prints the settings, --dry-run prints what a run would fetch, delete and score, and --fetch-only stops after
    the sync. --reprocess parses all stored mail again instead of syncing, then ranks, publishes and notifies.
    """
    if arguments.show:
        return _handle_status(arguments)
    settings, account = _prepare_account(arguments)
    if arguments.dry_run:
        from popit.commands import dry_run

        return dry_run.print_dry_run(settings, account)
    if arguments.fetch_only:
        with open_locked_run(settings, account.identity) as run:
            sync.run_sync_stage(run, account)
        return run.report.finish()
    from popit import pipeline

    if arguments.reprocess:
        return pipeline.reprocess_mail(settings, account)
    return pipeline.run_hourly(settings, account)


def _handle_demo(arguments: argparse.Namespace) -> int:
    """Run the pipeline on a made-up mailbox, print the pages' paths, and return the exit status.

    The files are kept in `arguments.directory`, which must be new or empty, or else in a new temporary directory.
    """
    from popit.commands import demo

    return demo.run_demo(arguments.directory)


def _handle_init(arguments: argparse.Namespace) -> int:
    """Create the settings file if there is none, and return the exit status.

    If stdin is a terminal, also run the interactive setup. Otherwise print the line to add to the crontab. --cv gives
    the CV's path, which is saved if the file is new or stdin is a terminal.
    """
    from popit.commands import init

    return init.run_init(arguments.cv, Path(__file__))


def _handle_login(arguments: argparse.Namespace) -> int:
    """Sign in to the mailbox, save its secret in ~/.netrc, and return the exit status.

    With --new-address, make this mailbox the stores' owner. A saved password is then used without signing in.
    """
    from popit.commands import login

    settings, account = _prepare_account(arguments)
    return login.run_login(settings, account, transfer_stores=arguments.new_address)


def _handle_check(arguments: argparse.Namespace) -> int:
    """Test the settings and each service, print the results, and return the exit status.

    No mail is changed, but this can make model requests, upload and delete a probe page, and send a push.
    """
    from popit.commands import check

    return check.run_checks(arguments.dbfile, _get_account_overrides(arguments))


def _handle_status(arguments: argparse.Namespace) -> int:
    """Print the stores' health, counts and usage, and return a failure status if a stage fails or runs were missed.

    With --show, print the settings instead, without secrets, and return 0.
    """
    from popit.commands import status

    settings, account = _prepare_account(arguments)
    return status.print_settings(settings, account) if arguments.show else status.print_status(settings, account)


def _handle_link(arguments: argparse.Namespace) -> int:
    """Print the pages' URLs with their key, and return the exit status.

    With --new, first replace the key and upload the pages and the marks again, so that the old URLs stop working.
    """
    from popit.commands import link

    return link.run_link(load_settings(dbfile=arguments.dbfile), rotate_key=arguments.new)


def _handle_mark(arguments: argparse.Namespace) -> int:
    """Save `arguments.action` as a mark or stage on each job, application or mail in `arguments.ids`, and return 0.

    "done" closes an application's open items, and "clear" undoes earlier actions. --reason says why a job is dismissed.
    Raise PopitError, saving nothing, for an unknown id.
    """
    from popit.commands import mark

    return mark.mark_items(load_settings(dbfile=arguments.dbfile), arguments.action, arguments.ids, arguments.reason)


def _handle_edit(arguments: argparse.Namespace) -> int:
    """Save corrections to the application `arguments.id`, or create one and print its id if that is "new". Return 0.

    --title, --company, --location, --pay and --interview override the mail's values, and "" restores them. --note adds
    a note. Raise PopitError for an unknown id, or a missing or invalid value.
    """
    from popit.commands import edit

    options = {name: getattr(arguments, name) for name in _EDIT_FLAG_HELP}
    return edit.edit_application(load_settings(dbfile=arguments.dbfile), arguments.id, options)


def _handle_merge(arguments: argparse.Namespace) -> int:
    """Merge the two applications in `arguments.ids`, or assign a mail to an application if one is a mail. Return 0.

    With --undo, the only id is an application's. Its merges are undone or, if it has none, its manual mail assignments.
    Raise PopitError for invalid ids, or if there is nothing to merge or undo.
    """
    from popit.commands import edit

    return edit.merge_applications(load_settings(dbfile=arguments.dbfile), arguments.ids, is_undo=arguments.undo)


def _handle_add(arguments: argparse.Namespace) -> int:
    """Store, parse, score and publish the advert in `arguments.file` ("-" for stdin), and return the exit status.

    With --job, attach the advert to the listed job with that id. Print the job's id, title and score.
    """
    from popit.commands import add

    return add.add_advert(load_settings(dbfile=arguments.dbfile), arguments.file, arguments.job)


def _handle_serve(arguments: argparse.Namespace) -> int:
    """Serve the pages and the API on 127.0.0.1 until interrupted, saving the pages' marks, and return 0.

    --port selects the port, and each --allow-host is another value of the Host header to accept.
    """
    from popit.commands import serve

    return serve.serve_pages(load_settings(dbfile=arguments.dbfile), arguments.port, arguments.allow_host)


def _handle_uninstall(arguments: argparse.Namespace) -> int:
    """After confirmation, remove the crontab line and delete the uploaded files, and return the exit status.

    The local files and logins are kept, and are listed.
    """
    from popit.commands import uninstall

    return uninstall.run_uninstall(load_settings(dbfile=arguments.dbfile), Path(__file__))


def _add_account_flags(parser: argparse.ArgumentParser, default: object) -> None:
    """Add the flags that override the account to `parser`.

    A subcommand's `default` is argparse.SUPPRESS, so that it keeps the value of a flag that precedes the subcommand.
    """
    group = parser.add_argument_group("in place of the settings and ~/.netrc")
    for flag, help_text in _ACCOUNT_FLAG_HELP.items():
        value_type = cli.parse_port if flag == "--port" else str.strip
        group.add_argument(flag, type=value_type, default=default, help=help_text)


def _add_subcommands(parser: argparse.ArgumentParser) -> None:
    """Add each subcommand, with its arguments and its handler, to `parser`."""
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", title="other commands")

    def add_command(name: str, handler: cli.CommandHandler, help_text: str) -> argparse.ArgumentParser:
        """Add the subcommand `name`, which runs `handler`, and return its parser."""
        subparser = subparsers.add_parser(name, help=help_text)
        subparser.set_defaults(handler=handler)
        return subparser

    command = add_command("demo", _handle_demo, "run on a made-up mailbox, with no account or key")
    command.add_argument(
        "directory", nargs="?", type=Path, help="a new directory to work in (default: a temporary one)"
    )

    command = add_command("init", _handle_init, "set everything up, by asking; off a terminal, write a settings file")
    command.add_argument("--cv", metavar="FILE", help="your CV (default: CV_PATH)")

    command = add_command("login", _handle_login, "sign in to the mailbox, and write the netrc entry")
    _add_account_flags(command, argparse.SUPPRESS)
    command.add_argument("--new-address", action="store_true", help="transfer the stores to this mailbox")

    command = add_command("check", _handle_check, "try every setting and service, changing no mail")
    _add_account_flags(command, argparse.SUPPRESS)

    command = add_command("status", _handle_status, "show the last run, pending work, failures, and API and disk usage")
    _add_account_flags(command, argparse.SUPPRESS)

    command = add_command("link", _handle_link, "print the pages' addresses, with the key that opens them")
    command.add_argument("--new", action="store_true", help="replace the key, so that the old links stop working")

    command = add_command(
        "mark", _handle_mark, "star, dismiss or hide jobs; give an application's stage, or close its items"
    )
    command.add_argument("action", type=str.lower, choices=_MARK_ACTIONS)
    command.add_argument(
        "ids", nargs="+", metavar="ID", help="a job's `group`, or an application's `id`, from popit3-api"
    )
    command.add_argument("--reason", type=str.lower, choices=_DISMISSAL_REASONS, help="why the jobs are dismissed")

    command = add_command("edit", _handle_edit, "correct an application, or add one that no mail mentions")
    command.add_argument("id", metavar="ID", help="an application's `id`, from popit3-api --applications, or `new`")
    for name, help_text in _EDIT_FLAG_HELP.items():
        command.add_argument(f"--{name}", metavar="TEXT", help=help_text)

    command = add_command("merge", _handle_merge, "join two applications, or place a mail with one")
    command.add_argument("ids", nargs="+", metavar="ID", help="the `id` of each, from popit3-api --applications")
    command.add_argument("--undo", action="store_true", help="split the application ID again")

    command = add_command("add", _handle_add, "add an advert that you found elsewhere")
    command.add_argument("file", metavar="FILE", help="its text or HTML, or - to paste it and end with Ctrl-D")
    command.add_argument("--job", metavar="ID", help="attach it to this listed job, as its whole advert")

    command = add_command("serve", _handle_serve, "serve the pages and the API on 127.0.0.1, and save the marks")
    command.add_argument("--port", type=cli.parse_port, default=8000, help="default: 8000")
    command.add_argument("--allow-host", action="append", default=[], metavar="NAME", help="another Host to answer to")

    add_command("uninstall", _handle_uninstall, "stop the hourly run, delete the uploaded pages, and list what remains")


def _build_parser() -> cli.CommandParser:
    """Return the argument parser. It sets `handler` to the function that runs the chosen command."""
    parser = cli.CommandParser(__doc__)
    parser.set_defaults(handler=_handle_default)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--fetch-only", action="store_true", help="stop after the sync")
    modes.add_argument("--dry-run", action="store_true", help="say what would be fetched, scored and deleted")
    modes.add_argument("--reprocess", action="store_true", help="instead of syncing, parse all the stored mail again")
    modes.add_argument("--show", action="store_true", help="show the settings in force, without secrets")
    modes.add_argument(
        "--new-stores", action="store_true", help="begin with empty stores, though this mailbox has some elsewhere"
    )
    _add_account_flags(parser, None)
    _add_subcommands(parser)
    return parser


def _dispatch(arguments: argparse.Namespace) -> int:
    """Call `arguments.handler`, and return its exit status.

    Raise SettingsError if a top-level mode flag, such as --dry-run, precedes a subcommand that would ignore it.
    """
    for mode in ("dry_run", "fetch_only", "reprocess", "show", "new_stores"):
        if arguments.command and getattr(arguments, mode) and arguments.command not in _COMMANDS_BY_MODE.get(mode, ()):
            raise SettingsError(
                f"--{mode.replace('_', '-')} doesn't apply to `{arguments.command}`", "Omit one of them"
            )
    handler: cli.CommandHandler = arguments.handler
    return handler(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, and return its exit status."""
    return cli.run_command(_build_parser(), _dispatch, argv)


if __name__ == "__main__":
    sys.exit(main())
