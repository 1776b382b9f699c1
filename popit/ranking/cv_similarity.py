"""Similarity of an advert to the CV: a weighted sum of two embeddings' cosine similarities and of shared words.

An advert's similarity doesn't depend on any other advert.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from popit.ranking.embeddings import EmbeddingCache, normalize_vectors
from popit.ranking.lexical import compute_ngram_cosine, compute_stem_cosine, extract_stems
from popit.ranking.text_features import CvFeatures, CvSimilarity
from popit.store.models import Advert
from popit.text.normalization import Purpose, normalize_title


class _Weights(NamedTuple):
    """A linear model of the similarity. A change needs `fit_stage._FIT_VERSION` incremented."""

    title: float  # Of the cosine similarity of the advert's title to the CV's roles.
    text: float  # Of that of its title and responsibilities to the CV's passages.
    title_overlap: float  # Of the fraction of its title's word stems that the CV has, or of n-grams if that is a title.
    text_overlap: float  # Of the cosine similarity of its whole text's word stems to the CV's.
    intercept: float


# The first two are rounded from a logistic regression on the adverts that docs/scoring.md describes.
_FULL_ADVERT_WEIGHTS = _Weights(title=0.35, text=1.0, title_overlap=0, text_overlap=1.8, intercept=-0.4)
_SNIPPET_WEIGHTS = _Weights(title=0.66, text=0.37, title_overlap=0.29, text_overlap=0, intercept=-0.04)
_TITLE_ONLY_CV_WEIGHTS = _Weights(title=1.0, text=0, title_overlap=0.1, text_overlap=0, intercept=0)
_NO_MODEL_WEIGHTS = _Weights(title=0, text=0, title_overlap=0.7, text_overlap=1.8, intercept=0.05)

_ROLE_DECAY = 0.5  # Each role of the CV has this fraction of the previous one's weight.
_MIN_RELATED_ROLE_SIMILARITY = 0.3  # Below this to the CV's roles, one of `requirements.roles` is a change of career.
_TITLE_OVERLAP_SMOOTHING = 1  # Added to the denominator of shared stems / title stems.


def _compute_overlaps(cv: CvFeatures, adverts: Sequence[Advert]) -> list[tuple[float, float]]:
    """Return the title overlap and the text overlap, as `_Weights` defines them, of each of `adverts` with `cv`."""
    cv_stems, overlaps = extract_stems(" ".join((*cv.roles, *cv.passages))), []
    for advert in adverts:
        title = normalize_title(advert.job_title or "", Purpose.RANKING)
        title_stems = extract_stems(title)
        title_overlap = len(title_stems & cv_stems) / (len(title_stems) + _TITLE_OVERLAP_SMOOTHING)
        if not cv.passages:
            title_overlap = compute_ngram_cosine(title, normalize_title(cv.roles[0], Purpose.RANKING))
        text = f"{title} {advert.description or ''}"
        overlaps.append((title_overlap, compute_stem_cosine(extract_stems(text), cv_stems)))
    return overlaps


def _compute_weighted_sum(weights: _Weights, *features: float) -> float:
    """Return the dot product of `weights` and the four `features`, in the order of its fields, plus its intercept."""
    return float(np.dot(weights, (*features, 1)))


def _select_weights(cv: CvFeatures, advert: Advert) -> _Weights:
    """Return the title-only weights if `cv` has no passages, or else those for a snippet or a full `advert`."""
    if not cv.passages:
        return _TITLE_ONLY_CV_WEIGHTS
    return _SNIPPET_WEIGHTS if advert.is_snippet else _FULL_ADVERT_WEIGHTS


def _compare_by_words(cv: CvFeatures, adverts: Sequence[Advert]) -> list[CvSimilarity]:
    """Return the similarity of each of `adverts` to `cv` by shared words alone."""
    stems_by_part = {part: extract_stems(part) for part in (*cv.roles, *cv.passages)}
    similarities = []
    for advert, overlaps in zip(adverts, _compute_overlaps(cv, adverts), strict=True):
        stems = extract_stems(f"{advert.job_title} {advert.description or ''}")
        _, nearest_part = max((compute_stem_cosine(stems, other), part) for part, other in stems_by_part.items())
        similarities.append(
            CvSimilarity(_compute_weighted_sum(_NO_MODEL_WEIGHTS, 0, 0, *overlaps), nearest_part, cv.seniority)
        )
    return similarities


def _compare_by_meaning(cv: CvFeatures, adverts: Sequence[Advert], embeddings: EmbeddingCache) -> list[CvSimilarity]:
    """Return the similarity of each of `adverts` to `cv`, by their embeddings and their shared words.

    If `cv` has no role, its first passage stands for one. Missing vectors are added to `embeddings`, unsaved. Raise
    ModelUnavailableError if that needs a model that can't be loaded.
    """
    roles, passages = cv.roles or cv.passages[:1], cv.passages or cv.roles
    title_vectors = embeddings.embed_titles([advert.job_title or "" for advert in adverts])
    advert_vectors = embeddings.embed_adverts(adverts)
    role_vectors, passage_vectors = embeddings.embed_titles(roles), embeddings.embed_passages(passages)
    title_cosines = title_vectors @ normalize_vectors(_ROLE_DECAY ** np.arange(len(roles)) @ role_vectors)
    text_cosines = advert_vectors @ normalize_vectors(passage_vectors.mean(axis=0))
    nearest_indexes = np.hstack([title_vectors @ role_vectors.T, advert_vectors @ passage_vectors.T]).argmax(axis=1)
    similarities = []
    for index, overlaps in enumerate(_compute_overlaps(cv, adverts)):
        weights = _select_weights(cv, adverts[index])
        value = _compute_weighted_sum(weights, title_cosines[index], text_cosines[index], *overlaps)
        similarities.append(CvSimilarity(value, [*roles, *passages][nearest_indexes[index]], cv.seniority))
    return similarities


def _substitute_role(cv: CvFeatures, role: str, embeddings: EmbeddingCache | None) -> CvFeatures:
    """Return `cv` with `role` as its only role. If `role` is unrelated to `cv`, also drop its passages and seniority.

    `role` is related if its embedding is near that of one of the first two roles of `cv`. Without `embeddings`, or if
    `cv` has no roles, it is related if `cv` has all of its word stems.
    """
    if embeddings and cv.roles:
        role_vector, *cv_role_vectors = embeddings.embed_titles([role, *cv.roles[:2]])
        is_related = max(np.dot(cv_role_vectors, role_vector)) >= _MIN_RELATED_ROLE_SIMILARITY
    else:
        is_related = extract_stems(role) <= extract_stems(" ".join((*cv.roles, *cv.passages)))
    return cv._replace(roles=[role]) if is_related else CvFeatures([role], [])


def compute_similarities(
    cv: CvFeatures, roles: Sequence[str], adverts: Sequence[Advert], embeddings: EmbeddingCache | None
) -> list[CvSimilarity]:
    """Return the similarity of each of `adverts` to `cv`, by shared words alone if `embeddings` is None.

    Any `roles` (job titles) replace those of `cv`, and each advert gets its highest similarity for one of them. For a
    role that is unrelated to `cv`, adverts are compared with that title alone, not with the CV's text. Missing vectors
    are added to `embeddings`, unsaved. Raise ModelUnavailableError if that needs a model that can't be loaded.
    """
    variants = [_substitute_role(cv, role, embeddings) for role in roles] or [cv]
    results = (
        _compare_by_meaning(variant, adverts, embeddings) if embeddings else _compare_by_words(variant, adverts)
        for variant in variants
    )
    return [max(similarities, key=lambda item: item.value) for similarities in zip(*results, strict=True)]
