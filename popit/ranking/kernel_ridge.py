"""The feedback model: kernel ridge regression on the jobs that the user has starred, applied for or dismissed."""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from popit.ranking import lexical
from popit.ranking.embeddings import DIMENSION_COUNT, EmbeddingCache, Vectors, normalize_vectors
from popit.ranking.feedback import TrainingExample
from popit.store.models import Advert
from popit.text.normalization import Purpose, normalize_title


class _Hyperparameters:
    """The weights and targets of the regression."""

    # How quickly an example's influence decays with cosine distance. A lower rate lets "Management Accountant" lift
    # "Account Manager" among the best matches.
    KERNEL_DECAY_RATE = 5.0
    RIDGE_PENALTY = 0.3
    POSITIVE_TARGET = 1.0
    NEGATIVE_TARGET = -0.3  # Smaller, because a job in the right occupation is often dismissed for pay or location.
    TITLE_NGRAM_WEIGHT = 0.5  # The title's embedding has weight 1.


_HASH_SIGN_BIT = 0x80000000


class FeedbackPrediction(NamedTuple):
    """The feedback model's output for one advert."""

    score: float  # About 1 near a positive example, and below 0 near a negative one.
    nearest_example: TrainingExample  # Among those whose target has the sign of `score`.


def _hash_title_ngrams(titles: Sequence[str]) -> Vectors:
    """Return a unit vector for each of `titles`, by signed feature hashing of its character n-grams."""
    vectors = np.zeros((len(titles), DIMENSION_COUNT), dtype=np.float32)
    for vector, title in zip(vectors, titles, strict=True):
        for ngram, weight in lexical.compute_character_ngrams(normalize_title(title, Purpose.RANKING)).items():
            ngram_hash = crc32(ngram.encode(errors="replace"))
            vector[ngram_hash % DIMENSION_COUNT] += weight if ngram_hash & _HASH_SIGN_BIT else -weight
    return normalize_vectors(vectors)


def _compute_features(adverts: Sequence[Advert], embeddings: EmbeddingCache | None) -> Vectors:
    """Return a unit row vector for the title of each of `adverts`, from its character n-grams and its embedding.

    If `embeddings` is None, only the n-grams are used. Otherwise an uncached title is embedded and added to it, which
    raises ModelUnavailableError if the embedding model can't be loaded.
    """
    titles = [advert.job_title or "" for advert in adverts]
    if not embeddings:
        return _hash_title_ngrams(titles)
    ngram_vectors = _hash_title_ngrams(titles) * _Hyperparameters.TITLE_NGRAM_WEIGHT
    return normalize_vectors(np.hstack([embeddings.embed_titles(titles), ngram_vectors]))


def _compute_kernel(first: Vectors, second: Vectors) -> Vectors:
    """Return the RBF kernel matrix of `first` and `second`, rescaled to 1 for equal and 0 for orthogonal vectors."""
    decay_rate = _Hyperparameters.KERNEL_DECAY_RATE
    orthogonal_value = np.exp(-decay_rate)
    kernel: Vectors = (np.exp(decay_rate * (first @ second.T - 1)) - orthogonal_value) / (1 - orthogonal_value)
    return kernel


def predict_feedback(
    adverts: Sequence[Advert],
    own_example_ids: Sequence[Collection[str]],
    examples: Sequence[TrainingExample],
    embeddings: EmbeddingCache | None,
) -> list[FeedbackPrediction]:
    """Fit the model to `examples`, which must not be empty, and return its prediction for each of `adverts`.

    Only job titles are compared: by their character n-grams and, unless `embeddings` is None, by their embeddings.
    Embedding an uncached title may raise ModelUnavailableError. `own_example_ids` has, for each advert, the ids of the
    examples from its own job. Its prediction leaves those out, so marking a job doesn't move it.
    """
    example_features = _compute_features([example.advert for example in examples], embeddings)
    is_positive = [example.is_positive for example in examples]
    targets = np.where(is_positive, _Hyperparameters.POSITIVE_TARGET, _Hyperparameters.NEGATIVE_TARGET)
    regularizer = _Hyperparameters.RIDGE_PENALTY * np.eye(len(examples))
    inverse = np.linalg.inv(_compute_kernel(example_features, example_features) + regularizer)
    coefficients = inverse @ targets

    similarities = _compute_kernel(_compute_features(adverts, embeddings), example_features)
    outputs = similarities @ coefficients
    index_by_id = {example.id: index for index, example in enumerate(examples)}
    for row, ids in enumerate(own_example_ids):
        if own := [index_by_id[example_id] for example_id in ids if example_id in index_by_id]:
            # The closed form of leave-group-out cross-validation, which needs no refit.
            residuals = np.linalg.solve(inverse[np.ix_(own, own)], coefficients[own])
            outputs[row] -= similarities[row] @ inverse[:, own] @ residuals
            similarities[row, own] = -1
    has_same_sign = np.outer(outputs, targets) > 0
    nearest_indexes = np.where(has_same_sign, similarities, -1).argmax(axis=1)
    return [
        FeedbackPrediction(float(score), examples[index])
        for score, index in zip(np.tanh(outputs), nearest_indexes, strict=True)
    ]
