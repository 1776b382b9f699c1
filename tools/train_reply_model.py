"""Train the reply classifier on `training/replies/`, and write its model. See `make reply-model`.

Each output is a linear support vector machine. The softmax temperature is fitted to margins from cross-validation, in
which each fold has whole files, because the samples of one file share a style.
"""

import random
from collections.abc import Sequence
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from popit.mail.message import Mail
from popit.parsing.replies.body import extract_body
from popit.parsing.replies.classifier import KINDS, MODEL_PATH, WEIGHT_SCALE, Model, Topic
from popit.parsing.replies.features import CHARACTER_NGRAM_PREFIX, SMOOTHING_FEATURE, extract_features
from popit.store.models import EventKind
from popit.text.segmentation import split_sentences

_CORPUS_DIRECTORY = Path(__file__).parents[1] / "training" / "replies"
_MIN_SAMPLE_COUNT = 2  # A feature of fewer samples is dropped.
_CHARACTER_NGRAM_WEIGHT = 0.3  # Each word has about ten of them.
_SMOOTHING_WEIGHT = 25  # About the norm of a ten-word mail.
_MAX_AUGMENTED_LENGTH = 300
_AUGMENTED_FRACTION = 0.4
_OPENING_SENTENCE_COUNT = 2
_FOLD_COUNT = 5
_INVERSE_TEMPERATURES = np.arange(1, 8, 0.25)


class _Sample(msgspec.Struct):
    """One line of the corpus. A flag that is None is not labelled."""

    kind: str
    subject: str
    body: str
    needs_reply: bool | None = None
    changes_interview: bool | None = None


def _extract_sample_features(sample: _Sample) -> list[str]:
    """Return the features that `sample` has as a plain-text mail."""
    message = EmailMessage()
    message.set_content(sample.body)
    return sorted(extract_features(sample.subject, extract_body(Mail(message.as_bytes())).sentences))


def _augment_samples(samples: list[_Sample]) -> list[_Sample]:
    """Return extra training samples: copies of `samples` that start like a receipt (a sample of the kind APPLIED).

    Every receipt is copied, and a random fraction of the other short replies. A copy keeps its labels, takes a random
    receipt's subject, and has that receipt's opening sentences before its body. The result is deterministic. This
    teaches the model that a form letter begins like a receipt whatever its outcome is.
    """
    receipts = [sample for sample in samples if sample.kind == EventKind.APPLIED]
    copies = []
    for sample in samples:
        generator = random.Random(sample.body)  # So that a new sample does not change the others' copies.
        is_short_outcome = sample.kind in KINDS and len(sample.body) <= _MAX_AUGMENTED_LENGTH
        if sample.kind == EventKind.APPLIED or (is_short_outcome and generator.random() < _AUGMENTED_FRACTION):
            receipt = generator.choice(receipts)
            opening = " ".join(list(split_sentences(receipt.body))[:_OPENING_SENTENCE_COUNT])
            copies.append(msgspec.structs.replace(sample, subject=receipt.subject, body=f"{opening}\n\n{sample.body}"))
    return copies


def _fit_inverse_temperature(vectors: Any, labels: Any, groups: Any) -> float:
    """Return the softmax inverse temperature with the least log loss on a linear SVM's cross-validated margins.

    `vectors`, `labels` and `groups` have a row for each sample, and samples of one group (a corpus file) share a fold.
    Print how many labels the cross-validation predicts correctly.
    """
    folds = GroupKFold(_FOLD_COUNT)
    margins = cross_val_predict(LinearSVC(), vectors, labels, groups=groups, cv=folds, method="decision_function")
    print(f"Kind right in cross-validation: {np.sum(margins.argmax(axis=1) == labels)} of {len(labels)}")
    return float(
        min(_INVERSE_TEMPERATURES, key=lambda factor: log_loss(labels, normalize(np.exp(factor * margins), "l1")))
    )


def _fit_outputs(vectors: Any, labels: Sequence[int | None], class_weight: str | None = None) -> Any:
    """Return a `LinearSVC` fitted to the rows of `vectors` and their `labels`, omitting rows whose label is None.

    `class_weight` is passed to scikit-learn: "balanced" weights each class inversely to its frequency.
    """
    indexes = [index for index, label in enumerate(labels) if label is not None]
    model = LinearSVC(class_weight=class_weight, random_state=0)
    return model.fit(vectors[indexes], [labels[index] for index in indexes])


def train_model() -> Model:
    """Train and return a model of the whole corpus, without saving it, and print its cross-validated accuracy."""
    decoder, samples, file_names = msgspec.json.Decoder(_Sample), [], []
    for path in sorted(_CORPUS_DIRECTORY.glob("*.jsonl")):
        file_samples = decoder.decode_lines(path.read_bytes())
        samples += file_samples
        file_names += [path.name] * len(file_samples)
    vectorizer = TfidfVectorizer(analyzer=_extract_sample_features, binary=True, min_df=_MIN_SAMPLE_COUNT, norm=None)
    vectorizer.fit(samples)
    samples += _augment_samples(samples)
    vectors = vectorizer.transform(samples)
    features = vectorizer.get_feature_names_out()
    factors = np.where([name.startswith(CHARACTER_NGRAM_PREFIX) for name in features], _CHARACTER_NGRAM_WEIGHT, 1)
    factors[features == SMOOTHING_FEATURE] = _SMOOTHING_WEIGHT
    vectors = normalize(vectors.multiply(factors).tocsr())

    kinds = [KINDS.index(sample.kind) if sample.kind in KINDS else None for sample in samples]
    topics = [list(Topic).index(Topic.REPLY if sample.kind in KINDS else Topic(sample.kind)) for sample in samples]
    models = [_fit_outputs(vectors, topics, "balanced"), _fit_outputs(vectors, kinds)]
    for flag in ("needs_reply", "changes_interview"):
        labels = [getattr(sample, flag) if sample.kind in KINDS else None for sample in samples]
        models.append(_fit_outputs(vectors, labels, "balanced"))

    indexes = [index for index in range(len(file_names)) if kinds[index] is not None]  # Without the copies.
    inverse_temperature = _fit_inverse_temperature(
        vectors[indexes], np.array([kinds[index] for index in indexes]), np.array(file_names)[indexes]
    )
    weights = np.vstack([np.ones(len(features)), *(model.coef_ for model in models)]) * vectorizer.idf_ * factors
    assert np.abs(weights).max() * WEIGHT_SCALE <= np.iinfo(np.int16).max
    return Model(
        features="\n".join(features),
        weights=np.round(weights.T * WEIGHT_SCALE).astype(np.int16).tobytes(),
        intercepts=[float(intercept) for model in models for intercept in model.intercept_],
        inverse_temperature=inverse_temperature,
    )


if __name__ == "__main__":
    MODEL_PATH.write_bytes(msgspec.msgpack.encode(train_model()))
