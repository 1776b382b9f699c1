"""A job: the postings of one vacancy, which of them represents it, and its rank."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from popit.jobs.models import Posting, TrackedApplication, get_date_sort_key, get_midpoint_day_rate
from popit.jobs.rank import (
    Rank,
    RankStep,
    RankTier,
    compute_adjusted_similarity,
    compute_unknown_factor,
    list_rank_steps,
)
from popit.jobs.verdicts import Requirement, Status, Verdicts, get_verdicts_sort_key, select_requirements
from popit.store.schema import Dismissal, Mark
from popit.text.normalization import Purpose, build_company_key, tokenize_company

_RANK_SCORE_DECIMAL_COUNT = 1


@dataclass(eq=False)
class Job:
    """One vacancy, with all the postings that advertise it."""

    ids: list[str]  # The primary id, then those of jobs that were merged into this one.
    legacy_ids: list[str]  # Under which format 1 may have stored its marks and notifications.
    postings: list[Posting]  # Longest description first.
    applications: list[TrackedApplication]
    currency: str  # The user's, in which the postings' pay is compared.
    mark: Mark | None = None
    dismissal: Dismissal | None = None
    company_dismissal_ids: list[str] = field(default_factory=list)  # Of the jobs that were dismissed for its company.
    is_public: bool = False  # True on a plain page, where only the score and being ruled out decide the rank.
    is_expired: bool = False  # True if it is listed only because it is starred, or a recruiter awaits an answer.
    possible_duplicates: list["Job"] = field(default_factory=list)
    resembles_application: bool = False  # True if an application may be for it, even one whose advert has expired.

    @property
    def id(self) -> str:
        """The job's own id. The rest of `ids` are those of the jobs that were merged into it."""
        return self.ids[0]

    @cached_property
    def timestamp(self) -> datetime:
        """The time of the newest posting."""
        return max(posting.timestamp for posting in self.postings)

    @cached_property
    def _current_postings(self) -> set[Posting]:
        """The newest posting of each company on each board. A snippet does not supersede a full advert.

        Nor does a posting with no pay supersede one with pay. A pasted advert supersedes the posting that it is
        attached to.
        """
        postings = sorted(
            self.postings,
            key=lambda posting: (not posting.advert.is_snippet, bool(posting.advert.pay), get_date_sort_key(posting)),
        )
        latest_by_advertiser = {}
        for posting in postings:
            company_tokens = frozenset(tokenize_company(posting.advert.company, Purpose.CLUSTERING))
            latest_by_advertiser[company_tokens, posting.record.source] = posting
        attached_keys = {posting.record.attached_to for posting in postings}
        attached_links = {posting.link_key for posting in postings if posting.record.attached_to}
        return {
            posting
            for posting in latest_by_advertiser.values()
            if posting.record.attached_to or not (posting.key in attached_keys or posting.link_key in attached_links)
        }

    def is_superseded(self, posting: Posting) -> bool:
        """Return True if a newer or fuller posting by its company on its board, or a pasted one, replaces `posting`."""
        return len(self.postings) > 1 and posting not in self._current_postings

    def _get_assessment_sort_key(self, posting: Posting) -> tuple[object, ...]:
        """Return a sort key that is greater for a `posting` that is a better source of the job's score.

        It prefers, in order: not excluded by `scoring.exclude`, attached by the user, not a snippet, scored by the
        model, not superseded, a higher score, and a higher adjusted similarity.
        """
        return (
            not posting.exclusion_rule,
            bool(posting.record.attached_to),
            not posting.advert.is_snippet,
            posting.record.score is not None,
            not self.is_superseded(posting),
            posting.score or 0,
            compute_adjusted_similarity(posting.record),
        )

    def _get_offer_sort_key(self, posting: Posting) -> tuple[object, ...]:
        """Return a sort key that is greater for a `posting` that is a better offer.

        It prefers, in order: not excluded by `scoring.exclude`, not superseded, fewer unmet requirements, a met pay
        requirement, a higher midpoint day rate, and more met requirements. `_get_assessment_sort_key` breaks a tie.
        """
        return (
            not posting.exclusion_rule,
            not self.is_superseded(posting),
            get_verdicts_sort_key(posting.verdicts),
            max(get_midpoint_day_rate(pay, self.currency) or 0 for pay, _ in posting.advert.rates),
            len(select_requirements(posting.verdicts, Status.MET)),
            self._get_assessment_sort_key(posting),
        )

    @cached_property
    def assessed_posting(self) -> Posting:
        """The posting that says most about the work. It supplies the job's score, reason and description."""
        return max(self.postings, key=self._get_assessment_sort_key) if len(self.postings) > 1 else self.postings[0]

    @cached_property
    def distinct_postings(self) -> list[Posting]:
        """One posting for each distinct advert URL, and each posting that has no URL, best offer first.

        Of several with one URL, the best offer is kept. `_get_offer_sort_key` defines the order.
        """
        if len(self.postings) == 1:
            return self.postings
        postings_by_link: dict[str, Posting] = {}
        for posting in sorted(self.postings, key=self._get_offer_sort_key, reverse=True):
            postings_by_link.setdefault(posting.link_key, posting)
        return list(postings_by_link.values())

    @property
    def mailed_postings(self) -> list[Posting]:
        """The postings, without the adverts that the user has attached to them."""
        return [posting for posting in self.postings if not posting.record.attached_to]

    @cached_property
    def primary_posting(self) -> Posting:
        """The posting that supplies the job's title, link, company, pay, terms and verdicts.

        It is the best offer: not excluded or superseded if possible, then closest to the requirements, then best paid.
        """
        return self.distinct_postings[0]

    @property
    def company_key(self) -> str:
        """The normalised name of the primary posting's company, or "" if it has none."""
        return build_company_key(self.primary_posting.advert.company)

    @property
    def verdicts(self) -> Verdicts:
        """The primary posting's verdict on each requirement that the user has set."""
        return self.primary_posting.verdicts

    @cached_property
    def unmet_requirements(self) -> list[Requirement]:
        """The requirements that the primary posting breaks. One with an unknown verdict is not included."""
        return select_requirements(self.verdicts, Status.UNMET)

    @property
    def is_ruled_out(self) -> bool:
        """True if the job breaks a requirement, or the user has dismissed its company."""
        return bool(self.unmet_requirements or self.company_dismissal_ids)

    @cached_property
    def rank_steps(self) -> list[RankStep]:
        """The job's score or estimate, and then the running score after each adjustment, or [] if it has neither.

        The adjustments are for feedback, seniority and unknown verdicts. No step shows that the job is ruled out.
        """
        posting = self.assessed_posting
        return [] if posting.score is None else list_rank_steps(posting.record, self.verdicts)

    @cached_property
    def rank(self) -> Rank:
        """The sort key (tier, adjusted score, adjusted similarity), which is greater for a better job.

        The tiers, from the lowest, are excluded, ruled out, unscored and scored. If `is_public`, the score is not
        adjusted. Otherwise it is the last of `rank_steps` or, for an unscored job, 1 lowered for unknown verdicts.
        """
        posting = self.assessed_posting
        if posting.exclusion_rule:
            tier = RankTier.EXCLUDED
        elif self.is_ruled_out:
            tier = RankTier.RULED_OUT
        else:
            tier = RankTier.UNSCORED if posting.score is None else RankTier.SCORED
        if self.is_public:
            score: float = posting.score or 0
        else:
            score = steps[-1].score if (steps := self.rank_steps) else compute_unknown_factor(self.verdicts)
        return Rank(tier, score, compute_adjusted_similarity(posting.record))

    @property
    def rank_score(self) -> float | None:
        """The number that the page shows, from 0 to 10: 0 if the job is excluded or ruled out, and None if unscored."""
        if self.rank.tier == RankTier.UNSCORED:
            return None
        return round(self.rank.adjusted_score, _RANK_SCORE_DECIMAL_COUNT) if self.rank.tier == RankTier.SCORED else 0

    @property
    def is_possibly_applied(self) -> bool:
        """True if no application is linked to this job, but there is one for what may be the same job."""
        is_duplicate_applied = any(duplicate.applications for duplicate in self.possible_duplicates)
        return (self.resembles_application or is_duplicate_applied) and not self.applications


def get_sort_key(job: Job) -> tuple[Rank, datetime, str]:
    """Return a key that is greater for a `job` with a higher rank, and then for a newer one."""
    return job.rank, job.timestamp, job.primary_posting.key
