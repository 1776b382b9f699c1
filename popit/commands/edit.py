"""`popit3 edit` and `popit3 merge`: correct an application's fields, add one, and join or split two."""

import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from popit.commands import identifiers
from popit.commands.mark import MarkUpdate, list_clearing_updates, load_own_catalog, save_updates
from popit.errors import PopitError, SettingsError
from popit.jobs.interviews import format_interview_field, list_interviews
from popit.jobs.models import TrackedApplication
from popit.parsing.replies.arrangements import find_days, find_proposed_times, find_zone_name
from popit.settings import Settings
from popit.store.models import EventKind
from popit.store.schema import MAX_MARK_LENGTH, MarkField, MarkPrefix, Marks
from popit.text import dates
from popit.text.cleaning import clean_line

_NEW_ID = "new"
_NO_INTERVIEW = "none"
_ID_BYTES = 6


def _parse_interview_time(text: str, settings: Settings) -> datetime | None:
    """Return the date and time in `text` as a naive datetime in `settings.zone`, or None for "none".

    `text` is ISO 8601, whose offset is converted, or prose such as "14 Jan 2pm", which is relative to the current time.
    Raise SettingsError unless it gives exactly one date and time, or if the prose names another time zone.
    """
    if text.strip().lower() == _NO_INTERVIEW:
        return None
    now = datetime.now(settings.zone)
    try:
        start = datetime.fromisoformat(text.strip())
    except ValueError:
        zone_name = find_zone_name([text.upper()])
        if dates.is_foreign_zone_name(zone_name, settings.zone):
            raise SettingsError(
                f"--interview {text!r} names the time zone {zone_name}", f"Give the time in {settings.timezone}"
            ) from None
        days, times = find_days(text.lower(), now), dates.find_start_times(text)
        candidates = find_proposed_times([text], now)
        if not candidates and len(days) == len(times) == 1 and dates.find_dates(text, now):
            candidates = [datetime.combine(days[0], times[0])]
    else:
        candidates = [start] if ":" in text and dates.is_supported_timestamp(start.replace(tzinfo=UTC)) else []
    if len(candidates) != 1:
        remedy = 'Give one date and time, such as "2027-01-14 14:00" or "14 Jan 2pm", or "none"'
        raise SettingsError(f"--interview {text!r} is not one unambiguous date and time", remedy)
    return candidates[0].astimezone(settings.zone).replace(tzinfo=None) if candidates[0].tzinfo else candidates[0]


def _list_interview_updates(
    ids: list[str], application: TrackedApplication | None, text: str, settings: Settings
) -> list[MarkUpdate]:
    """Return the mark updates that add an interview at the time `text`, replacing a sole upcoming one.

    `ids` are the mark ids of `application`, which is None for a new one. The updates also set the stage to interview,
    unless it is interview or offer. A `text` of "none" removes every upcoming interview, and every one that the user
    entered, and "" restores those of the mail. Raise SettingsError if any other `text` is not one date and time.
    """
    marks = application.history.marks if application else Marks()
    if not text:
        return [
            item
            for prefix in (MarkPrefix.INTERVIEW, MarkPrefix.CANCELLED)
            for item in list_clearing_updates(marks, ids, prefix)
        ]
    start, now = _parse_interview_time(text, settings), datetime.now(UTC)
    upcoming = [item for item in list_interviews(application, settings.zone) if item.end > now] if application else []
    removed = upcoming if len(upcoming) == 1 or not start else []
    updates = [MarkUpdate(ids, *interview.removal_mark) for interview in removed]
    if start:
        updates.append(MarkUpdate(ids, format_interview_field(start), "1"))
        if not application or application.history.stage not in (EventKind.INTERVIEW, EventKind.OFFER):
            updates.append(MarkUpdate(ids, MarkField.STAGE, EventKind.INTERVIEW))
    else:
        updates += list_clearing_updates(marks, ids, MarkPrefix.INTERVIEW)
    return updates


def edit_application(settings: Settings, identifier: str, options: Mapping[str, str | None]) -> int:
    """Save `options` as marks on the application `identifier`, and return 0. "new" creates one, and prints its id.

    The keys of `options` are "title", "company", "location", "pay", "interview" and "note". A value of None changes
    nothing, and "" restores the mail's value, except that "note" only appends. "interview" is a time, which also sets
    the stage to interview unless it is offer, or "none" to remove the upcoming interviews. A new application needs a
    title and a company. Raise PopitError if `identifier` is unknown, or a value is missing or invalid.
    """
    values = {name: value.strip() for name, value in options.items() if value is not None}
    is_new = identifier.strip().lower() == _NEW_ID
    if not values or (is_new and not (values.get("title") and values.get("company"))):
        remedy = (
            "Give --title and --company"
            if is_new
            else "Give --title, --company, --location, --pay, --interview or --note"
        )
        raise SettingsError("A value is missing, so nothing is changed", remedy)
    for name, value in values.items():
        if len(value) > MAX_MARK_LENGTH:
            raise SettingsError(f"--{name} exceeds the limit of {MAX_MARK_LENGTH:,} characters", "Shorten it")
    job_catalog = load_own_catalog(settings)
    application = None if is_new else identifiers.require_application(job_catalog, identifier.strip())
    ids = application.history.mark_ids if application else [secrets.token_hex(_ID_BYTES)]
    updates = [MarkUpdate(ids, MarkField.ADDED, "1")] if is_new else []
    for name, value in values.items():
        if name == "interview":
            updates += _list_interview_updates(ids, application, value, settings)
        elif name == "note":
            field = f"{MarkPrefix.NOTE}{time.time_ns() // 1_000_000}-{secrets.token_hex(_ID_BYTES)}"
            updates.append(MarkUpdate(ids, field, value.encode(errors="replace").decode()))
        else:
            updates.append(MarkUpdate(ids, name, clean_line(value.encode(errors="replace").decode())))
    save_updates(settings, updates)
    if is_new:
        print(ids[0])
    return 0


def merge_applications(settings: Settings, identifier_texts: list[str], *, is_undo: bool) -> int:
    """Save a mark that merges two applications, or assigns an unassigned mail to an application, and return 0.

    `identifier_texts` has their two ids, in either order. With `is_undo`, it has one application's id, whose merges are
    undone or, if it has none, its manual mail assignments. Raise PopitError if the ids are invalid, if both are of one
    application, or if there is nothing to undo.
    """
    if len(identifier_texts) != (1 if is_undo else 2):
        raise SettingsError("`merge` takes two ids, and `merge --undo` one", "Correct the command")
    job_catalog, texts = load_own_catalog(settings), [text.strip() for text in identifier_texts]
    if is_undo:
        ids = identifiers.require_application(job_catalog, texts[0]).history.ids
        updates = list_clearing_updates(job_catalog.marks, ids, MarkPrefix.MERGE)
        updates = updates or list_clearing_updates(job_catalog.marks, ids, MarkField.APPLICATION)
        if not updates:
            raise PopitError("That application was not merged", "Move one of its mails on the page instead", texts[0])
    else:
        texts.sort(key=lambda text: identifiers.find_unassigned_event(job_catalog, text) is not None)
        target = identifiers.require_application(job_catalog, texts[0]).history
        if event := identifiers.find_unassigned_event(job_catalog, texts[1]):
            updates = [MarkUpdate([event.id], MarkField.APPLICATION, target.ids[0])]
        else:
            other = identifiers.require_application(job_catalog, texts[1]).history
            if other is target:
                raise PopitError("Those are already one application", "Give the ids of two", " ".join(texts))
            updates = [MarkUpdate(target.ids, f"{MarkPrefix.MERGE}{other.ids[0]}", "1")]
    save_updates(settings, updates)
    return 0
