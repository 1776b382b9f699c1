"""Rendering the timetable of bookings and interviews, as a page and as an iCalendar feed."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from popit.context import RunContext
from popit.errors import PopitError
from popit.gym import club_time, schedule
from popit.gym.schedule import CalendarEvent
from popit.jobs.applications import load_applications_without_jobs
from popit.jobs.interviews import Interview, list_interviews
from popit.output import encryption, publish, render, site
from popit.output.publish import RenderedPage
from popit.settings import Handler, Settings
from popit.store.booking_models import Booking, Session
from popit.store.schema import Stage
from popit.text.cleaning import redact_contact_details
from popit.text.patterns import MAX_YEAR, MIN_YEAR

if TYPE_CHECKING:
    import icalendar

logger = logging.getLogger(__name__)

_MAIL_STAGES = (Stage.RAW_STORE, Stage.SYNC, Stage.PARSE)
# The page shows the diagnostics of only these stages, because no other affects the bookings.
_RELEVANT_STAGES = (Stage.STORES, *_MAIL_STAGES, Stage.TIMETABLE_UPLOAD)
_FEED_REFRESH_INTERVAL = timedelta(hours=1)
_FEED_NOTE_TEXT = "A later mail may affect this session."


def render_timetable(run: RunContext) -> RenderedPage:
    """Return the page of upcoming gym sessions and interviews, with an iCalendar feed of the confirmed ones.

    Interviews are included only if `publish.seal` is true. Nothing is published, but the encryption key file may be
    created, because the feed's secret URL is derived from the key.
    """
    bookings, invalid_booking_count = _load_bookings(run)
    interview_events = [event for event in _load_interview_events(run) if event.end > run.now]
    events = schedule.build_upcoming_schedule(schedule.build_events(bookings, run.now) + interview_events, run.now)
    upcoming_event_count = schedule.count_upcoming_sessions(bookings, run.now) + len(interview_events)
    diagnostics = [item for stage in _RELEVANT_STAGES for item in run.report.health.diagnostics.get(stage, [])]
    parse_failures = run.mail_index.metadata.parse_failures_newest_first
    has_bookings = any(event.private_description is None for event in events)
    zone = ZoneInfo(club_time.CLUB_TIME_ZONE) if has_bookings else run.settings.zone
    events_by_day = groupby(events, lambda event: event.session.start.astimezone(zone).date())
    page = render.render_page(
        "timetable",
        is_private=run.settings.publish.seal,
        now=run.now,
        zone=zone,
        diagnostics=publish.list_completeness_warnings(run) + diagnostics,
        parse_failures=[failure for failure in parse_failures if failure.handler == Handler.GYM],
        unmatched_updates=schedule.select_unmatched_updates(bookings, run.now),
        events_by_day=[(day, list(day_events)) for day, day_events in events_by_day],
        invalid_booking_count=invalid_booking_count,
        omitted_event_count=upcoming_event_count - len(events),
        has_bookings=has_bookings,
        has_mail_failure=any(map(run.report.has_failed, _MAIL_STAGES)),
        feed_url=_load_or_create_feed_url(run.settings),
    )
    return RenderedPage(site.TIMETABLE_PATH, page, _render_feed([event for event in events if event.is_confirmed]))


def _load_bookings(run: RunContext) -> tuple[dict[str, Booking], int]:
    """Return the stored bookings that have valid timestamps, by key, and the number omitted for invalid ones.

    Each omission is logged as a warning. A value that can't be decoded goes to `run.on_damage`, and is not counted.
    """
    bookings = run.stores.bookings.load_strictly()
    valid_bookings = {}
    for key, booking in bookings.items():
        if schedule.is_within_limits(booking):
            valid_bookings[key] = booking
        else:
            logger.warning(
                "Booking %r is omitted: a timestamp has no offset or is outside %d to %d", key, MIN_YEAR, MAX_YEAR
            )
    return valid_bookings, len(bookings) - len(valid_bookings)


def _load_or_create_feed_url(settings: Settings) -> str | None:
    """Return the feed's public URL, or None if the site has no URL or the key can't be loaded.

    A secret URL is derived from the key. The key is created here if necessary, because the first timetable may be
    rendered before any upload, and must already link to its feed.
    """
    if not (settings.publish.seal and settings.publish.url):
        return site.get_public_url(settings, site.PLAIN_FEED_PATH)
    with suppress(PopitError, OSError):  # The upload stage reports the same error.
        return site.get_public_url(settings, site.get_secret_feed_path(encryption.load_or_create_key(settings)))
    return None


def _load_interview_events(run: RunContext) -> list[CalendarEvent]:
    """Return an event for each uncancelled interview, past ones included, or [] unless `publish.seal` is true.

    Applications that are hidden, closed by the user, or too old to be tracked are skipped.
    """
    if not run.settings.publish.seal:
        return []
    return [
        _build_interview_event(interview)
        for application in load_applications_without_jobs(run.stores, run.settings.zone).tracked
        for interview in list_interviews(application, run.settings.zone)
    ]


def _build_interview_event(interview: Interview) -> CalendarEvent:
    """Return the calendar event for `interview`, titled only "Interview" because the feed is not encrypted.

    The job title, company and location go in `private_description`, and later mails that may affect it in `notes`.
    """
    advert = interview.application.advert
    return CalendarEvent(
        uid=schedule.build_event_uid(f"interview {interview.uid}", 0),
        session=Session(start=interview.start, end=interview.stated_end, activity="Interview"),
        updated_at=interview.updated_at,
        revision_count=interview.revision_count,
        private_description=" · ".join(filter(None, (advert.job_title, advert.company, interview.location))),
        is_confirmed=interview.application.history.is_confirmed,
        notes=[schedule.EventNote(event.timestamp, event.record.opening) for event in interview.later_events],
    )


def _render_feed(events: list[CalendarEvent]) -> bytes:
    """Return `events` as an iCalendar file."""
    import icalendar  # Deferred, because it is slow to import.

    calendar = icalendar.Calendar(version="2.0", prodid="-//PopIt3//Timetable//EN")
    calendar.add("x-wr-calname", "David Lloyd")
    calendar.add("refresh-interval", icalendar.vDuration(_FEED_REFRESH_INTERVAL), {"VALUE": "DURATION"})
    for event in events:
        calendar.add_component(_build_vevent(event))
    if not events:  # RFC 5545 requires at least one component, and a calendar displays nothing for this one.
        calendar.add_component(_build_utc_vtimezone())
    return bytes(calendar.to_ical())


def _build_utc_vtimezone() -> "icalendar.Timezone":
    """Return a VTIMEZONE component that defines UTC."""
    import icalendar  # Deferred, because it is slow to import.

    observance = icalendar.TimezoneStandard()
    observance.add("dtstart", datetime(1970, 1, 1))
    observance.add("tzoffsetfrom", timedelta())
    observance.add("tzoffsetto", timedelta())
    component = icalendar.Timezone(tzid="UTC")
    component.add_component(observance)
    return component


def _build_vevent(event: CalendarEvent) -> "icalendar.Event":
    """Return the VEVENT component for `event`, with its times in UTC and contact details redacted.

    `private_description` is omitted, and any `notes` are replaced by one fixed sentence about a later mail.
    """
    import icalendar  # Deferred, because it is slow to import.

    session = event.session
    component = icalendar.Event(uid=event.uid)
    component.add("sequence", event.sequence)
    for property_name, timestamp in (("dtstamp", event.revised_at), ("dtstart", session.start), ("dtend", event.end)):
        component.add(property_name, timestamp.astimezone(UTC))
    note_text = _FEED_NOTE_TEXT if event.notes else None
    text_by_property_name = {
        "summary": session.activity or session.location or "David Lloyd booking",
        "location": ", ".join(filter(None, (session.location, session.club))),
        "description": " ".join(filter(None, (note_text, session.coach and f"Coach: {session.coach}"))),
    }
    for property_name, text in text_by_property_name.items():
        if text:
            # Backslashes are replaced because icalendar treats "\N" as a line break.
            component.add(property_name, redact_contact_details(text).replace("\\", "/"))
    return component
