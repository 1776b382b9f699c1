"""The result of checking a job against the user's requirements."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Requirement(StrEnum):
    """The requirements that a job is checked against. The values are the API's keys."""

    LOCATION = "location"
    WORKPLACE = "workplace"
    PAY = "pay"
    ENGAGEMENT = "engagement"
    IR35 = "ir35"
    CLEARANCE = "clearance"
    SENIORITY = "seniority"
    SPONSORSHIP = "sponsorship"

    @property
    def label(self) -> str:
        """The name for use inside a sentence."""
        return {Requirement.IR35: "IR35", Requirement.ENGAGEMENT: "job type"}.get(self, self.value)


class Status(StrEnum):
    """Whether a job meets one requirement. UNMET needs a fact that the advert states."""

    UNMET = "unmet"
    UNKNOWN = "unknown"
    MET = "met"

    @property
    def order(self) -> int:
        """A sort key that is greater for a better status."""
        return (self == Status.MET) - (self == Status.UNMET)


class Verdict(NamedTuple):
    """A status, with the fact behind it as the page words it."""

    status: Status
    fact: str


type Verdicts = Mapping[Requirement, Verdict]  # Has only the requirements that are set.


def select_requirements(verdicts: Verdicts, status: Status) -> list[Requirement]:
    """Return the requirements that have `status` in `verdicts`."""
    return [requirement for requirement, verdict in verdicts.items() if verdict.status == status]


def get_verdicts_sort_key(verdicts: Verdicts) -> tuple[int, bool]:
    """Return a key that is greater for `verdicts` with fewer UNMET, and then if the pay is MET."""
    is_pay_met = Requirement.PAY in verdicts and verdicts[Requirement.PAY].status == Status.MET
    return -len(select_requirements(verdicts, Status.UNMET)), is_pay_met
