"""Comparison of texts by their spelling: character n-grams for titles, and word stems for longer text."""

import re
from functools import lru_cache
from math import sqrt

from popit.text.vocabulary import RANKING_TERMS

_WORD = re.compile(r"[^\W\d][\w+#]*")
_NGRAM_LENGTH = 4
_STOP_WORD_WEIGHT = 0.3  # Of a stop word's character n-grams. Those of other words have weight 1.
_MAX_STEM_LENGTH = 6


@lru_cache(maxsize=4096)
def compute_character_ngrams(title: str) -> dict[str, float]:
    """Return the weight of each character 4-gram in the lower-case words of `title`, scaled to a unit vector.

    Words are padded with a space, so "nurse" and "nursing" share " nur" and "nurs". Stop words weigh less. The result
    is cached, and must not be modified.
    """
    weights: dict[str, float] = {}
    for word in _WORD.findall(title.lower()):
        padded_word = f" {word} "
        weight = _STOP_WORD_WEIGHT if word in RANKING_TERMS.get_set("stop word") else 1.0
        ngram_count = max(1, len(padded_word) - _NGRAM_LENGTH + 1)
        weights |= {padded_word[start : start + _NGRAM_LENGTH]: weight for start in range(ngram_count)}
    norm = sum(weight**2 for weight in weights.values()) ** 0.5
    return {ngram: weight / norm for ngram, weight in weights.items()}


def compute_ngram_cosine(first_title: str, second_title: str) -> float:
    """Return the cosine similarity, from 0 to 1, of the character n-grams of `first_title` and `second_title`."""
    first, second = compute_character_ngrams(first_title), compute_character_ngrams(second_title)
    return sum(first[ngram] * second[ngram] for ngram in first.keys() & second.keys())


def extract_stems(text: str) -> set[str]:
    """Return the first 6 characters of each word of `text` in lower case, omitting stop words and single letters."""
    words = set(_WORD.findall(text.lower())) - RANKING_TERMS.get_set("stop word")
    return {word[:_MAX_STEM_LENGTH] for word in words if len(word) > 1}


def compute_stem_cosine(first: set[str], second: set[str]) -> float:
    """Return the cosine similarity (the Ochiai coefficient) of the stems `first` and `second`, from 0 to 1."""
    return len(first & second) / sqrt(len(first) * len(second)) if first and second else 0
