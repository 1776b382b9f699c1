"""`popit3 mark`: set or clear the mark of a job, an application or an unplaced mail, from the shell."""

import sys
from typing import NamedTuple

from popit.commands import identifiers
from popit.errors import PopitError, SettingsError
from popit.jobs import catalog
from popit.jobs.application_history import STAGES
from popit.jobs.application_matching import NO_APPLICATION
from popit.jobs.catalog import JobCatalog
from popit.jobs.job import Job
from popit.settings import Settings
from popit.store.models import EventKind
from popit.store.ownership import require_own_stores
from popit.store.schema import DismissalReason, Mark, MarkField, MarkPrefix, Marks
from popit.store.state import StateStore


class MarkUpdate(NamedTuple):
    """The arguments of `Marks.set_value`."""

    ids: list[str]
    field: str
    value: str


def _format_dismissal(job: Job, reason: DismissalReason | None) -> str:
    """Return the `MarkField.REASON` value for dismissing `job` for `reason`, which is normally `reason` itself.

    If `reason` is None, return UNMET if `job` has an unmet requirement, and otherwise "". For COMPANY, return "company
    KEY" with the job's `company_key`, or raise PopitError if it has none.
    """
    if reason != DismissalReason.COMPANY:
        return reason or (DismissalReason.UNMET if job.unmet_requirements else "")
    if not job.company_key:
        raise PopitError("That job names no company, so nothing is marked", "Give another --reason", job.id)
    return f"{reason} {job.company_key}"


def list_clearing_updates(marks: Marks, ids: list[str], prefix: str) -> list[MarkUpdate]:
    """Return the updates that clear each field that starts with `prefix`, under each of `ids`."""
    return [MarkUpdate([item_id], name, "") for item_id in ids for name in marks.collect_entries([item_id], prefix)]


def _list_clear_updates(job_catalog: JobCatalog, identifier: str) -> list[MarkUpdate]:
    """Return the updates that clear the mark, stage and done items of `identifier`, or an unassigned mail's mark.

    Clearing a job also undoes any dismissal of its whole company. Raise PopitError if `identifier` is unknown.
    """
    marks = job_catalog.marks
    if event := identifiers.find_unassigned_event(job_catalog, identifier):
        return [MarkUpdate([event.id], MarkField.APPLICATION, "")]
    job, application = (
        identifiers.find_job(job_catalog, identifier),
        identifiers.find_application(job_catalog, identifier),
    )
    ids = [*(job.ids if job else ()), *(application.history.ids if application else ())]
    if not ids and identifier not in marks.by_id:
        raise identifiers.build_unknown_id_error("job or application", identifier)
    ids = ids or [identifier]
    company_ids = job.company_dismissal_ids if job else []
    return [
        *(MarkUpdate([job_id], MarkField.REASON, DismissalReason.COMPANY) for job_id in company_ids),
        MarkUpdate(ids, MarkField.MARK, ""),
        *list_clearing_updates(marks, ids, MarkField.STAGE),
        *list_clearing_updates(marks, ids, MarkPrefix.DONE),
    ]


def _list_closing_updates(job_catalog: JobCatalog, identifier: str, action: str) -> list[MarkUpdate]:
    """Return the updates that apply `action` to `identifier`. Raise PopitError if it names nothing that accepts it.

    "ignore" marks a job or application, and "done" closes an application's open items. Either one marks an unassigned
    mail as belonging to no application.
    """
    if event := identifiers.find_unassigned_event(job_catalog, identifier):
        return [MarkUpdate([event.id], MarkField.APPLICATION, NO_APPLICATION)]
    if action != Mark.IGNORE:
        history = identifiers.require_application(job_catalog, identifier).history
        items = (item for item in job_catalog.applications.open_items if item.application.history is history)
        return [MarkUpdate([item.event.id], item.done_field, "1") for item in items]
    application = identifiers.find_application(job_catalog, identifier)
    has_own_id = application and identifier in application.history.ids
    if not has_own_id and (job := identifiers.find_job(job_catalog, identifier)):
        return [MarkUpdate(job.ids, MarkField.MARK, action)]
    if not application:
        raise identifiers.build_unknown_id_error("job or application", identifier)
    return [MarkUpdate(application.history.mark_ids, MarkField.MARK, action)]


def _list_updates(
    job_catalog: JobCatalog, identifier: str, action: str, reason: DismissalReason | None
) -> list[MarkUpdate]:
    """Return the updates that apply `action`, as `mark_items` defines it, to the item with the id `identifier`.

    A stage on a job with no application creates one. `reason` is used only by "dismiss". Raise PopitError if
    `identifier` names no job, application or mail that accepts `action`.
    """
    if action == "clear":
        return _list_clear_updates(job_catalog, identifier)
    if action in (Mark.IGNORE, "done"):
        return _list_closing_updates(job_catalog, identifier, action)
    application = identifiers.find_application(job_catalog, identifier) if action in STAGES else None
    is_for_application = application and (action != EventKind.APPLIED or identifier in application.history.ids)
    job = None if is_for_application else identifiers.find_job(job_catalog, identifier)
    if application and not job:
        return [MarkUpdate(application.history.mark_ids, MarkField.STAGE, action)]
    if not job:
        raise identifiers.build_unknown_id_error("job", identifier)
    updates = [MarkUpdate(job.ids, MarkField.STAGE if action in STAGES else MarkField.MARK, action)]
    if action == Mark.DISMISS and (value := _format_dismissal(job, reason)):
        updates.append(MarkUpdate(job.ids, MarkField.REASON, value))
    return updates


def load_own_catalog(settings: Settings) -> JobCatalog:
    """Return the catalog. Raise SettingsError unless the stores belong to the mailbox of `settings`."""
    require_own_stores(settings)
    return catalog.load_catalog(settings)


def save_updates(settings: Settings, updates: list[MarkUpdate]) -> None:
    """Apply `updates` to the stored marks in one commit and, on a terminal, say so."""

    def apply_updates(marks: Marks) -> None:
        for update in updates:
            marks.set_value(*update)

    StateStore(settings.paths.state).update(Marks, apply_updates)
    if sys.stdout.isatty():
        print("Done. The page shows it after the next run.")


def mark_items(settings: Settings, action: str, identifier_texts: list[str], reason_name: str | None = None) -> int:
    """Apply `action` to the job, application or mail with each id in `identifier_texts`, save the marks, and return 0.

    `action` is "star", "dismiss", "ignore", one of `STAGES`, "done" (close an application's open items) or "clear"
    (undo any of these). `reason_name` is a `DismissalReason` value. Raise PopitError, saving nothing, for an unknown
    id, or a `reason_name` with an `action` other than "dismiss". On a terminal, print a confirmation. No page is
    published.
    """
    if reason_name and action != Mark.DISMISS:
        raise SettingsError(f"--reason doesn't apply to `mark {action}`", "Use it with `mark dismiss`")
    job_catalog, reason = load_own_catalog(settings), DismissalReason(reason_name) if reason_name else None
    updates = [item for text in identifier_texts for item in _list_updates(job_catalog, text.strip(), action, reason)]
    save_updates(settings, updates)
    return 0
