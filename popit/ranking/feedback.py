"""The feedback model's training set: the jobs that the user has starred, dismissed or applied for."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from popit.jobs.catalog import JobCatalog
from popit.store.models import Advert, EventKind, JobRecord
from popit.store.schema import ArchivedJob, DismissalReason, FeedbackExample, FeedbackLabel, Mark, Marks
from popit.store.state import StateStore

_MAX_EXAMPLES_PER_LABEL = 200


class TrainingExample(NamedTuple):
    """A feedback example with its job's record."""

    id: str  # The job's id, or the application's key.
    label: FeedbackLabel
    record: JobRecord

    @property
    def advert(self) -> Advert:
        """The record's advert, or an empty one if it has none."""
        return self.record.parsed_job or Advert()

    @property
    def is_positive(self) -> bool:
        """True if the job is starred or applied for, and False if it is dismissed."""
        return self.label != FeedbackLabel.DISMISSED


class PairwiseAccuracy(NamedTuple):
    """How often a measure ranks a starred job above a dismissed one (the area under the ROC curve)."""

    accuracy: float  # A tie counts as half.
    pair_count: int


def _select_latest(examples: Iterable[FeedbackExample]) -> list[FeedbackExample]:
    """Return the newest `_MAX_EXAMPLES_PER_LABEL` examples of each label, newest first."""
    counts: Counter[FeedbackLabel] = Counter()
    selected = []
    for example in sorted(examples, key=lambda example: (example.date, example.ids), reverse=True):
        counts[example.label] += 1
        if counts[example.label] <= _MAX_EXAMPLES_PER_LABEL:
            selected.append(example)
    return selected


def _find_label(marks: Marks, ids: list[str], *, has_unmet_requirement: bool = False) -> FeedbackLabel | None:
    """Return STARRED or DISMISSED, from the mark of the job with `ids`, or None if it has neither mark.

    A dismissal also gives None unless its reason is the role. One with no reason counts as being for the role, unless
    the job `has_unmet_requirement`.
    """
    if dismissal := marks.get_dismissal(ids):
        is_for_role = dismissal.reason == DismissalReason.ROLE or not (dismissal.reason or has_unmet_requirement)
        return FeedbackLabel.DISMISSED if is_for_role else None
    return FeedbackLabel.STARRED if marks.get_mark(ids) == Mark.STAR else None


def select_marked_examples(stored: list[FeedbackExample], job_catalog: JobCatalog) -> list[FeedbackExample]:
    """Return an example for each job that is now starred, or dismissed for its role.

    The jobs are those in `job_catalog.jobs`, and those of the previously `stored` examples that are no longer among
    them. Only the newest `_MAX_EXAMPLES_PER_LABEL` of each label are returned, newest first.
    """
    marks, examples = job_catalog.marks, []
    for job in job_catalog.jobs:
        if job.mark and (label := _find_label(marks, job.ids, has_unmet_requirement=bool(job.unmet_requirements))):
            examples.append(FeedbackExample(job.ids, job.timestamp, label))
    unexpired_ids = {job_id for job in job_catalog.jobs for job_id in job.ids}
    for example in stored:
        if unexpired_ids.isdisjoint(example.ids) and (label := _find_label(marks, example.ids)):
            examples.append(replace(example, label=label))
    return _select_latest(examples)


def add_application_examples(examples: list[FeedbackExample], job_catalog: JobCatalog) -> list[FeedbackExample]:
    """Return a new list of `examples` plus an APPLIED one for each confirmed application that is still tracked.

    One that is withdrawn or has no title is skipped. The example's id is the application's key. It replaces the example
    of its job's mark, because a dismissal may only mean that the user has dealt with the job. Only the newest
    `_MAX_EXAMPLES_PER_LABEL` of each label are returned, newest first.
    """
    applications = [
        application
        for application in job_catalog.applications.tracked
        if application.advert.job_title
        and application.history.is_confirmed
        and application.history.stage != EventKind.WITHDRAWN
    ]
    applied_ids = {job_id for application in applications for job_id in application.job_ids}
    applied = [FeedbackExample([item.key], item.timestamp, FeedbackLabel.APPLIED) for item in applications]
    return _select_latest(applied + [example for example in examples if applied_ids.isdisjoint(example.ids)])


def load_training_examples(
    examples: list[FeedbackExample], job_catalog: JobCatalog, state: StateStore
) -> list[TrainingExample]:
    """Join each of `examples` to its record, in the catalog or else the archive, and omit those that have none.

    An application's record has only a date and a title.
    """
    job_records = {job.id: job.assessed_posting.record for job in job_catalog.jobs if job.mark}
    expired_ids = {
        example.ids[0] for example in examples if example.label != FeedbackLabel.APPLIED
    } - job_records.keys()
    job_records |= {job_id: job.record for job_id, job in state.load_named(ArchivedJob, expired_ids).items()}
    application_records = {
        item.key: JobRecord(date=item.record.date, parsed_job=Advert(job_title=item.advert.job_title))
        for item in job_catalog.applications.tracked
    }
    training_examples = []
    for example in examples:
        records = application_records if example.label == FeedbackLabel.APPLIED else job_records
        if record := records.get(example.ids[0]):
            training_examples.append(TrainingExample(example.ids[0], example.label, record))
    return training_examples


def compute_pairwise_accuracy(
    examples: list[TrainingExample], get_measure: Callable[[JobRecord], float | None]
) -> PairwiseAccuracy | None:
    """Return the fraction of (positive, negative) pairs of `examples` in which the positive has the higher measure.

    The result also has the number of pairs, and is None if there are none. A tie counts as half. An example is skipped
    if `get_measure` returns None for its record.
    """
    measured = [(item.is_positive, value) for item in examples if (value := get_measure(item.record)) is not None]
    positives = [value for is_positive, value in measured if is_positive]
    negatives = [value for is_positive, value in measured if not is_positive]
    wins = [(positive > negative) + (positive == negative) / 2 for positive in positives for negative in negatives]
    return PairwiseAccuracy(sum(wins) / len(wins), len(wins)) if wins else None
