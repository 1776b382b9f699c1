"""The terms of a job, which both an advert and the user's requirements can state."""

from enum import IntEnum, StrEnum

# The currencies in which a unit has about the value of a pound, so that an amount's size suggests its period.
GBP_SCALE_CURRENCIES = frozenset({"GBP", "EUR", "USD", "CHF", "CAD", "AUD", "NZD", "SGD"})
DOLLAR_CURRENCIES = frozenset({"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"})
MIN_ANNUAL_AMOUNT = 15_000  # In a currency of that scale, pay of at least this much can only be for a year.


class Period(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


# Pay is converted between periods at 8 hours a day, 5 days a week and 220 days a year.
WORKING_DAYS_PER_PERIOD = {Period.HOUR: 1 / 8, Period.DAY: 1, Period.WEEK: 5, Period.MONTH: 220 / 12, Period.YEAR: 220}


class Ir35(StrEnum):
    INSIDE = "inside"
    OUTSIDE = "outside"


class Workplace(StrEnum):
    REMOTE = "remote"
    HYBRID = "hybrid"
    ON_SITE = "on-site"


class Engagement(StrEnum):
    CONTRACT = "contract"
    PERMANENT = "permanent"


class Clearance(StrEnum):
    """Security clearance levels, in descending order."""

    TS_SCI = "TS/SCI"
    TOP_SECRET = "Top Secret"
    DV = "DV"
    SECRET = "Secret"
    SC = "SC"
    CTC = "CTC"
    NPPV = "NPPV"
    BPSS = "BPSS"
    UNNAMED = "Security"  # The advert requires clearance, and names no level.


class Seniority(IntEnum):
    JUNIOR = 1
    MID = 2
    SENIOR = 3
    LEAD = 4
    EXECUTIVE = 5

    def __str__(self) -> str:
        """Return the level's name in lower case, such as "senior"."""
        return self.name.lower()
