"""Entry points to the booking parser, the reconciler and the timetable command."""

import vobject

from popit.gym import reconciliation
from tests.parsing.parsers import parse_records


def parse_updates(*raw_mails):
    """Return the booking updates in `raw_mails`: what each mail states about each booking reference."""
    return [update for raw_mail in raw_mails for update in parse_records(raw_mail)]


def reconcile_updates(updates):
    """Return the bookings, by reference, that result from `updates`."""
    return reconciliation.reconcile_bookings(updates)


def parse_bookings(*raw_mails):
    return reconcile_updates(parse_updates(*raw_mails))


def generate_timetable(home, **options):
    """Run the timetable command, and return its page and its feed's events as vobject parses them."""
    home.run("MyDavidLloydSchedule", "--no-deploy", **options)
    feed = (home.site_directory / "DavidLloyd/timetable.ics").read_bytes().decode()
    calendar = vobject.readOne(feed, validate=True)
    return home.read_page("DavidLloyd/timetable.html"), calendar.contents.get("vevent", [])
