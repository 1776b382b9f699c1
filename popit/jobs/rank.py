"""The rank of a job: its score or estimate, adjusted by the user's marks, by seniority and by the requirements."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from popit.jobs.verdicts import Requirement, Status, Verdicts, select_requirements
from popit.store.models import JobRecord


class _Weights:
    """The weights and thresholds of the rank."""

    # The logistic function from CV similarity to fit. It is fixed, so that an estimate means the same for every user.
    LOGISTIC_MIDPOINT = 0.42  # The similarity whose fit is 0.5.
    LOGISTIC_SCALE = 0.16  # The increase in similarity that multiplies the odds of the fit by e.

    FEEDBACK_SIMILARITY = 1.25  # Multiplies the feedback score that is added to the similarity.
    FEEDBACK_SCORE_GAIN = 3  # Multiplies the feedback score inside the tanh that adjusts the model's score.
    MAX_FEEDBACK_POINTS = 2  # By which feedback may raise or lower the model's score.
    MIN_FEEDBACK_MAGNITUDE = 0.04  # A smaller feedback score is not shown, and does not adjust the model's score.

    # Factors of the score.
    FAR_BELOW_SENIORITY = 0.5
    UNKNOWN_PAY_OR_LOCATION = 0.9
    OTHER_UNKNOWN_REQUIREMENT = 0.97


MAX_SCORE = 10
_LOGIT_EPSILON = 1e-6  # Keeps the inverse finite for a fit of 0 or 1.


class RankTier(IntEnum):
    """The first part of a rank. Every job in a higher tier precedes every job in a lower one."""

    EXCLUDED = 0  # By `scoring.exclude`.
    RULED_OUT = 1  # By a requirement, or by a dismissal of its company.
    UNSCORED = 2
    SCORED = 3


class Rank(NamedTuple):
    """The sort key of a job. Higher is better."""

    tier: RankTier
    adjusted_score: float
    adjusted_similarity: float


class RankStep(NamedTuple):
    """One adjustment of a job's score."""

    cause: str  # A phrase for the page.
    score: float  # After the adjustment.


def compute_fit(similarity: float) -> float:
    """Map a job's `similarity` to the CV to a fit from 0 to 1, with a logistic function."""
    return 1 / (1 + math.exp((_Weights.LOGISTIC_MIDPOINT - similarity) / _Weights.LOGISTIC_SCALE))


def get_fit(record: JobRecord) -> float:
    """Return the fit of `record` or, if none is stored, the one that its estimate implies. With neither, return 0."""
    return (record.estimate or 0) / MAX_SCORE if record.fit is None else record.fit


def compute_adjusted_similarity(record: JobRecord) -> float:
    """Return the similarity of `record` to the CV, plus its weighted feedback score.

    The similarity is recovered from `get_fit` by inverting `compute_fit`.
    """
    odds = (get_fit(record) + _LOGIT_EPSILON) / (1 - get_fit(record) + _LOGIT_EPSILON)
    similarity = _Weights.LOGISTIC_MIDPOINT + _Weights.LOGISTIC_SCALE * math.log(odds)
    return similarity + _Weights.FEEDBACK_SIMILARITY * record.feedback_score


def has_feedback(record: JobRecord) -> bool:
    """Return True if the user's marks move `record` by enough to mention."""
    return abs(record.feedback_score) >= _Weights.MIN_FEEDBACK_MAGNITUDE


def _iter_score_steps(record: JobRecord) -> Iterator[RankStep]:
    """Yield a step with the model's score of `record` or, if it has none, its unrounded estimate, from 0 to 10.

    If `has_feedback` is True, a second step has that value adjusted by the user's marks.
    """
    feedback_cause = f"For being like {record.feedback_reason}"
    if record.score is not None:
        yield RankStep("The model’s score", min(max(record.score, 0), MAX_SCORE))
        if has_feedback(record):
            points = _Weights.MAX_FEEDBACK_POINTS * math.tanh(_Weights.FEEDBACK_SCORE_GAIN * record.feedback_score)
            yield RankStep(feedback_cause, min(max(record.score + points, 0), MAX_SCORE))
        return
    adjusted_estimate = MAX_SCORE * compute_fit(compute_adjusted_similarity(record))
    yield RankStep("Estimate from your CV", MAX_SCORE * get_fit(record) if has_feedback(record) else adjusted_estimate)
    if has_feedback(record):
        yield RankStep(feedback_cause, adjusted_estimate)


def compute_unknown_factor(verdicts: Verdicts) -> float:
    """Return the factor, from 0 to 1, by which the UNKNOWN among `verdicts` lower a score."""
    return math.prod(
        _Weights.UNKNOWN_PAY_OR_LOCATION
        if requirement in (Requirement.PAY, Requirement.LOCATION)
        else _Weights.OTHER_UNKNOWN_REQUIREMENT
        for requirement in select_requirements(verdicts, Status.UNKNOWN)
    )


def list_rank_steps(record: JobRecord, verdicts: Verdicts) -> list[RankStep]:
    """Return the score or estimate of `record`, and then the running score after each adjustment that applies.

    The adjustments are for feedback, seniority and UNKNOWN `verdicts`, in that order. A level that the user's
    `min_seniority` accepts is not lowered for being below the CV's.
    """
    steps = list(_iter_score_steps(record))
    if record.is_far_below_cv and Requirement.SENIORITY not in select_requirements(verdicts, Status.MET):
        steps.append(RankStep("For being far below your CV’s level", steps[-1].score * _Weights.FAR_BELOW_SENIORITY))
    if unknown_requirements := select_requirements(verdicts, Status.UNKNOWN):
        labels = ", ".join(requirement.label for requirement in unknown_requirements)
        steps.append(RankStep(f"For what is unknown: {labels}", steps[-1].score * compute_unknown_factor(verdicts)))
    return steps
