"""Checking an advert against each of the user's requirements. Silence, a guess or a conflict is never UNMET."""

import math
from collections.abc import Collection

from popit.job_terms import WORKING_DAYS_PER_PERIOD, Clearance, Ir35, Seniority, Workplace
from popit.jobs.search_area import SearchArea
from popit.jobs.verdicts import Requirement, Status, Verdict, Verdicts, get_verdicts_sort_key
from popit.parsing.attributes.pay_units import format_pay, to_day_rate
from popit.requirements import Requirements
from popit.store.models import Advert, Pay
from popit.text.seniority import parse_title_seniority

# Each scale is in ascending order. A level satisfies a requirement only for itself or a lower one on its scale.
_CLEARANCE_SCALES = (
    (Clearance.BPSS, Clearance.CTC, Clearance.SC, Clearance.DV),
    (Clearance.SECRET, Clearance.TOP_SECRET, Clearance.TS_SCI),
    (Clearance.NPPV,),
)


def _check_choice[T](value: T | None, accepted_values: Collection[T], fact: str, unknown_fact: str) -> Verdict:
    """Return a MET verdict if `value` is in `accepted_values`, an UNKNOWN one if it is None, or else an UNMET one.

    The verdict's display text is `unknown_fact` if it is UNKNOWN, and otherwise `fact`.
    """
    if value is None:
        return Verdict(Status.UNKNOWN, unknown_fact)
    return Verdict(Status.MET if value in accepted_values else Status.UNMET, fact)


def _check_clearance(advert: Advert, held_levels: tuple[Clearance, ...]) -> Verdict:
    """Return MET if `held_levels` cover the clearance that `advert` names, or it says that none is needed.

    It is UNKNOWN if `advert` is silent, may put the user through clearance, or names no level while the user holds one.
    Otherwise it is UNMET.
    """
    if not advert.clearance and advert.is_clearance_optional:
        return Verdict(Status.MET, "No clearance needed")
    if not advert.clearance:
        return Verdict(Status.UNKNOWN, "No clearance mentioned")
    fact = f"{advert.clearance} clearance"
    scale = next((scale for scale in _CLEARANCE_SCALES if advert.clearance in scale), None)
    if scale and set(held_levels).intersection(scale[scale.index(advert.clearance) :]):
        return Verdict(Status.MET, f"{fact}, which you have")
    if advert.is_clearance_optional:
        return Verdict(Status.UNKNOWN, f"{fact}, which you may be put through")
    return Verdict(Status.UNKNOWN if held_levels and not scale else Status.UNMET, f"{fact} needed")


def _check_seniority(title: str, min_level: Seniority) -> Verdict:
    """Return MET if `title` names at least `min_level`, UNKNOWN if it names none or may mean higher, or else UNMET."""
    seniority = parse_title_seniority(title)
    if seniority and seniority.level >= min_level:
        return Verdict(Status.MET, f"{str(seniority.level).capitalize()} level")
    if not seniority or seniority.may_be_higher:
        return Verdict(Status.UNKNOWN, "Level not stated")
    return Verdict(Status.UNMET, f"{str(seniority.level).capitalize()} level, below {min_level}")


class RequirementChecker:
    """Checks adverts against one set of requirements."""

    def __init__(self, requirements: Requirements) -> None:
        self._requirements = requirements
        self._search_area = SearchArea(requirements) if requirements.locations else None

    def _check_pay(self, advert: Advert, offered_pay: Pay | None) -> Verdict:
        """Return MET if the top of `offered_pay` reaches the user's minimum pay (the floor), or UNMET if it is below.

        The floor is that for the same period or, after conversion, for the nearest one. The verdict is UNKNOWN if the
        pay is missing, has no period, is not in the user's currency, is only a lower bound that is below the floor,
        or meets the floor only pro rata, or if `advert.is_pay_guessed` is True.
        """
        if not offered_pay:
            return Verdict(Status.UNKNOWN, "Pay not stated")
        floors, currency, text = self._requirements.pay_floors, self._requirements.currency, format_pay(offered_pay)
        day_rate = to_day_rate(offered_pay)
        if advert.is_pay_guessed or not (day_rate and offered_pay.period and offered_pay.currency):
            return Verdict(Status.UNKNOWN, f"Pay read as {text}; the advert omits its currency or period")
        if offered_pay.currency != currency:
            return Verdict(Status.UNKNOWN, f"{text}, which is not in {currency}")
        day_count = WORKING_DAYS_PER_PERIOD[offered_pay.period]
        period = min(floors, key=lambda period: abs(math.log(WORKING_DAYS_PER_PERIOD[period] / day_count)))
        floor = Pay(floors[period], floors[period], currency, None if period == offered_pay.period else period)
        if round(day_rate * WORKING_DAYS_PER_PERIOD[period], 2) >= floors[period]:
            if advert.is_pay_pro_rata:
                return Verdict(Status.UNKNOWN, f"{text} pro rata, which may pay less than {format_pay(floor)}")
            return Verdict(Status.MET, f"{text}, meets your {format_pay(floor)}")
        if not offered_pay.max:
            return Verdict(Status.UNKNOWN, f"{text}, which may reach {format_pay(floor)}")
        return Verdict(Status.UNMET, f"{text}, below {format_pay(floor)}")

    def _check_rate(self, advert: Advert, offered_pay: Pay | None, ir35: Ir35 | None) -> Verdicts:
        """Return the PAY verdict on `offered_pay` and the IR35 verdict on `ir35`, which are one rate of `advert`.

        Each is omitted if the user has not set that requirement.
        """
        verdicts = {}
        if self._requirements.pay_floors:
            verdicts[Requirement.PAY] = self._check_pay(advert, offered_pay)
        if accepted_status := self._requirements.ir35:
            fact = f"{str(ir35).capitalize()} IR35"
            verdicts[Requirement.IR35] = _check_choice(ir35, [accepted_status], fact, "IR35 status not stated")
        return verdicts

    def check_advert(self, advert: Advert) -> Verdicts:
        """Return the verdict on `advert` for each requirement that the user has set, keyed by `Requirement`.

        If `advert` has several rates, the pay and IR35 verdicts are both on the rate with the fewest UNMET.
        """
        requirements, verdicts = self._requirements, {}
        if self._search_area and advert.workplace == Workplace.REMOTE:
            verdicts[Requirement.LOCATION] = self._search_area.check_remote_job(advert)
        elif self._search_area:
            verdicts[Requirement.LOCATION] = self._search_area.check_location(advert)
        if accepted_workplaces := requirements.workplaces:
            fact = str(advert.workplace).capitalize()
            verdicts[Requirement.WORKPLACE] = _check_choice(
                advert.workplace, accepted_workplaces, fact, "Workplace not stated"
            )
        if requirements.pay_floors or requirements.ir35:
            rates = (self._check_rate(advert, *rate) for rate in advert.rates)
            best_rate_verdicts = max(rates, key=get_verdicts_sort_key)
            verdicts.update(best_rate_verdicts)
        if accepted_engagements := requirements.engagements:
            engagement = advert.inferred_engagement
            fact = str(engagement).capitalize()
            verdicts[Requirement.ENGAGEMENT] = _check_choice(
                engagement, accepted_engagements, fact, "Job type not stated"
            )
        if requirements.clearances is not None:
            verdicts[Requirement.CLEARANCE] = _check_clearance(advert, requirements.clearances)
        if requirements.min_seniority:
            verdicts[Requirement.SENIORITY] = _check_seniority(advert.job_title or "", requirements.min_seniority)
        if requirements.needs_sponsorship:
            fact = "Sponsors visas" if advert.offers_sponsorship else "No visa sponsorship"
            verdicts[Requirement.SPONSORSHIP] = _check_choice(
                advert.offers_sponsorship, [True], fact, "Sponsorship not stated"
            )
        return verdicts
