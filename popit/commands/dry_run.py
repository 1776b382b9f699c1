"""`popit3 --dry-run`: predict what the next runs will do, without changing a store or the mailbox."""

from typing import NamedTuple

from popit.context import RunContext, create_read_only_run
from popit.jobs import catalog
from popit.mail import fingerprint
from popit.mail.message import Mail
from popit.parsing import boards, router
from popit.ranking import api_key
from popit.ranking.profile import load_profile
from popit.ranking.score_cache import ScoreCache
from popit.ranking.scoring_queue import ScoringQueue
from popit.settings import Settings
from popit.sources import download
from popit.sources.account import Account, obtain_credentials, open_session
from popit.sources.client import ErrorResponse, MailboxClient
from popit.sources.sync import SyncPlan, plan_sync
from popit.store import raw_mail
from popit.store.models import RetentionClass
from popit.store.schema import Stage
from popit.system import cli
from popit.system.cli import format_count

_MAX_HEADER_FETCH_COUNT = 2000  # Without pipelining, each mail's headers take a round trip.
_BYTES_PER_MEGABYTE = 1e6


class SyncPreview(NamedTuple):
    """The next sync's plan, with predictions from the headers of the mail that has not been parsed."""

    plan: SyncPlan
    unparsed_mails: list[Mail]  # Headers only. At most `_MAX_HEADER_FETCH_COUNT` are from the server.
    alert_count: int  # The number of unexpired alerts in `unparsed_mails`.
    server_mail_count: int
    later_deletion_count: int  # An upper bound on the mails that become deletable once they are stored and parsed.
    can_deletion_apply: bool  # True if the server allows deleting, and the mailbox gets mail that may be deleted.

    def format_later_deletions(self) -> str:
        """Return a clause such as ", and the run after it up to 5 more", or "" if `later_deletion_count` is 0."""
        return f", and the run after it up to {self.later_deletion_count:,} more" if self.later_deletion_count else ""

    def find_unmatched_route_addresses(self, settings: Settings) -> list[str]:
        """Return `to`, or else `sender`, of each route in `settings` that matches none of `unparsed_mails`."""
        return [
            route.to or route.sender
            for route in settings.route
            if not any(mail.matches_route(route) for mail in self.unparsed_mails)
        ]


def _load_unparsed_headers(run: RunContext, plan: SyncPlan) -> list[Mail]:
    """Return the stored mails that have not been parsed, with only their headers.

    A mail is omitted unless it came by IMAP or is in `plan.mails_by_key`, the server's listing.
    """
    keys = (
        key for key in run.mail_index.metadata.unparsed_keys if key in plan.mails_by_key or raw_mail.is_imap_key(key)
    )
    stored_mails = raw_mail.iter_mails(run.paths.raw, keys)
    return [Mail(fingerprint.get_header_block(content), run.now) for _, content in stored_mails]


def _fetch_new_headers(run: RunContext, plan: SyncPlan, client: MailboxClient) -> list[Mail]:
    """Return the headers of the newest `_MAX_HEADER_FETCH_COUNT` mails that `plan` fetches, omitting any that fail."""
    newest_mails = plan.mails_to_fetch[-_MAX_HEADER_FETCH_COUNT:]
    responses = cli.show_progress(client.fetch_headers(newest_mails), "Fetching headers", len(newest_mails))
    return [Mail(response, run.now) for _, response in responses if not isinstance(response, ErrorResponse)]


def preview_sync(run: RunContext, client: MailboxClient) -> SyncPreview:
    """Return what a sync with the logged-in `client` would fetch and delete, and end its session.

    Only headers are downloaded. `run.mail_index` is updated in memory, and is not saved. If listing the mailbox gave
    errors, raise the first.
    """
    run.mail_index.reconcile()
    plan = plan_sync(run, client)
    if client.listing_errors:
        raise client.listing_errors[0]
    new_mails = _fetch_new_headers(run, plan, client)
    may_delete = run.settings.mailbox.delete_expired and not client.find_deletion_obstacle()
    client.quit()

    unparsed_mails = _load_unparsed_headers(run, plan) + new_mails
    alert_count = 0
    # Any mail whose headers were not fetched may be deletable.
    deletable_count = len(plan.mails_to_fetch) - len(new_mails)
    has_deletable_kind = boards.DEFAULT_BOARD.name in run.mail_index.metadata.senders
    for mail in unparsed_mails:
        policy = router.predict_retention_policy(mail, run.settings)
        has_deletable_kind |= policy.is_deletable
        if not policy.has_expired(mail.date, run.settings.retention, run.now):
            alert_count += policy.retention_class == RetentionClass.JOB
        elif policy.is_deletable:
            deletable_count += 1
    later_deletion_count = deletable_count if may_delete else 0
    can_deletion_apply = may_delete and has_deletable_kind
    return SyncPreview(plan, unparsed_mails, alert_count, client.mail_count, later_deletion_count, can_deletion_apply)


def _print_sync_preview(run: RunContext, preview: SyncPreview) -> None:
    """Print the counts in `preview`, and a line for each mail that would be deleted, oldest first.

    The line has the mail's key, and its outcome and date from `run.mail_index`.
    """
    plan = preview.plan
    megabytes = sum(mail.size for mail in plan.mails_to_fetch) / _BYTES_PER_MEGABYTE
    total_text = format_count(preview.server_mail_count, "mail")
    expired_text = format_count(len(plan.mails_to_delete), "expired mail")
    print(f"Would fetch {len(plan.mails_to_fetch):,} of the {total_text} on the server ({megabytes:.1f} MB).")
    if plan.deferred_mails:
        deferred_text = download.format_mail_total([mail.size for mail in plan.deferred_mails])
        print(f"  That leaves {deferred_text} for later runs, which fetch up to 1 GB a day, newest first.")
    print(f"Would delete {expired_text} from the server{preview.format_later_deletions()}.")
    if plan.deletion_obstacle:
        print(f"  Expired mail stays, because {plan.deletion_obstacle}.")
    entries = run.mail_index.load_entries(mail.key for mail in plan.mails_to_delete)
    for key, entry in sorted(entries.items(), key=lambda item: item[1].date or run.now):
        print(f"  {'' if raw_mail.is_imap_key(key) else 'UIDL '}{key}: {entry.outcome} of {entry.date:%-d %b %Y}")
    print(f"Would read {format_count(preview.alert_count, 'new alert')}, and score the jobs in them.")


def _print_scoring_preview(run: RunContext) -> None:
    """Print the number of jobs in the scoring queue, and the number of requests that today's quota still allows.

    If there is no API key or no CV, the line says so instead of giving the quota.
    """
    profile, score_cache = load_profile(run.settings.scoring), ScoreCache(run)
    pending_tasks = ScoringQueue(run, score_cache, catalog.load_catalog(run.settings), profile).pending_tasks
    if profile and api_key.get_api_key(run.settings.scoring):
        remaining_count = max(0, run.settings.scoring.daily_limit - score_cache.today_request_count)
        quota_text = f"{format_count(remaining_count, 'request')} left today"
    else:
        quota_text = "but there is no key or no CV"
    print(f"Would score {format_count(len(pending_tasks), 'job')} already waiting ({quota_text}).")


def print_dry_run(settings: Settings, account: Account) -> int:
    """Print what the next run would fetch, delete and score for `account`, and return the exit status.

    This signs in and downloads headers, but changes neither the mailbox, the stores nor ~/.netrc. If either preview
    fails, the error is logged and sets the status. Raise PopitError if the stores are not those of `account`.
    """
    run = create_read_only_run(settings, account.identity)
    with run.report.isolate_stage(Stage.SYNC), open_session(account, obtain_credentials(account, None)) as client:
        _print_sync_preview(run, preview_sync(run, client))
    with run.report.isolate_stage(Stage.SCORE):
        _print_scoring_preview(run)
    return run.report.exit_status
