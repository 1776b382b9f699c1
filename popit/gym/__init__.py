"""David Lloyd bookings: parsing of booking mail, reconciliation into sessions, and calendar events."""

SENDERS = ("*@davidlloyd.co.uk", "*@*.davidlloyd.co.uk")

MAX_SESSION_COUNT = 200
MAX_NAME_LENGTH = 200  # Of an activity, club, location or coach.
