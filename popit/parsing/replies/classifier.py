"""The reply classifier: linear models over the TF-IDF vector of a mail's features. `make reply-model` trains them."""

import math
from array import array
from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from popit.store.models import EventKind

MODEL_PATH = Path(__file__).with_name("model.msgpack")
WEIGHT_SCALE = 500  # A stored weight is the real one multiplied by this, as a 16-bit integer.
KINDS = (EventKind.APPLIED, EventKind.UPDATE, EventKind.INTERVIEW, EventKind.OFFER, EventKind.REJECTED)


class Topic(StrEnum):
    """What a mail is about."""

    REPLY = "reply"  # One of the recipient's job applications.
    VACANCY = "vacancy"  # A job that the recipient has not applied for.
    OTHER = "other"


class Model(msgspec.Struct):
    """The trained models. Their outputs are each `Topic`, each of `KINDS`, `needs_reply` and `changes_interview`."""

    features: str  # Joined by newlines.
    # A row for each feature: its value in the TF-IDF vector, and then that multiplied by each output's coefficient.
    weights: bytes
    intercepts: list[float]
    inverse_temperature: float  # Of the softmax that converts margins to probabilities.


class Prediction(NamedTuple):
    """The classifier's outputs for one mail. All but the topic assume that it is a reply."""

    topic_probabilities: dict[Topic, float]
    kind_probabilities: dict[EventKind, float]
    needs_reply: bool
    changes_interview: bool

    def __str__(self) -> str:
        """Return the probability of each topic and each kind on one line, as in "reply 0.98, vacancy 0.01, ..."."""
        probabilities = (*self.topic_probabilities.items(), *self.kind_probabilities.items())
        return ", ".join(f"{label} {probability:.2f}" for label, probability in probabilities)

    @property
    def topic(self) -> Topic:
        """The most probable topic."""
        return max(self.topic_probabilities, key=self.topic_probabilities.__getitem__)

    @property
    def kind(self) -> EventKind:
        """The most probable kind."""
        return max(self.kind_probabilities, key=self.kind_probabilities.__getitem__)


class ReplyClassifier:
    """Applies a trained `Model`."""

    def __init__(self, model: Model) -> None:
        self._model, self._weights = model, array("h", model.weights)
        self._row_length = len(model.intercepts) + 1
        offsets = range(0, len(self._weights), self._row_length)
        self._offset_by_feature = dict(zip(model.features.split("\n"), offsets, strict=True))

    def _compute_margins(self, features: set[str]) -> list[float]:
        """Return the model's margins for the unit TF-IDF vector of `features`, ignoring unknown features.

        There is one for each `Topic`, each of `KINDS`, `needs_reply` and `changes_interview`, in that order. Raise
        ValueError if no feature is known.
        """
        offsets = [offset for offset in map(self._offset_by_feature.get, features) if offset is not None]
        rows = (self._weights[offset : offset + self._row_length] for offset in offsets)
        values, *columns = zip(*rows, strict=True)
        norm = math.hypot(*values)
        return [sum(column) / norm + bias for column, bias in zip(columns, self._model.intercepts, strict=True)]

    def _compute_softmax[T](self, labels: Iterable[T], margins: list[float]) -> dict[T, float]:
        """Return a probability by label: the softmax of `margins`, which are in the order of `labels`."""
        odds = [math.exp(self._model.inverse_temperature * margin) for margin in margins]
        return {label: value / sum(odds) for label, value in zip(labels, odds, strict=True)}

    def classify_features(self, features: set[str]) -> Prediction:
        """Return the prediction for a mail's `features`. Raise ValueError if the model knows none of them."""
        *margins, reply_margin, change_margin = self._compute_margins(features)
        return Prediction(
            topic_probabilities=self._compute_softmax(Topic, margins[: len(Topic)]),
            kind_probabilities=self._compute_softmax(KINDS, margins[len(Topic) :]),
            needs_reply=reply_margin > 0,
            changes_interview=change_margin > 0,
        )


@cache
def load_classifier() -> ReplyClassifier:
    """Return the classifier with the model that is shipped."""
    return ReplyClassifier(msgspec.msgpack.decode(MODEL_PATH.read_bytes(), type=Model))
