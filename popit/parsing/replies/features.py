"""The features of a mail's text for the reply classifier: word unigrams and bigrams, and character n-grams.

Receipts describe interviews and rejections too, but under a condition, and a rejection may be an offer with "not". So
the words of a conditional clause, and those after a negation, are different features from the same words elsewhere.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from popit.text.cleaning import strip_accents

CHARACTER_NGRAM_PREFIX = "c:"
# Every mail has this feature. Its share of the unit vector is large in a short mail, which so gets small margins.
SMOOTHING_FEATURE = "smoothing"


_MAX_TEXT_LENGTH = 3000
_NGRAM_LENGTHS = (3, 4, 5)
_NEGATION_SCOPE_WORD_COUNT = 6

_ADDRESS = re.compile(r"\S*(?:://|@|www\.)\S+")
_NEGATIVE_CONTRACTION = re.compile(r"n't\b|(?<=\bcan)not\b|(?<=\bwo|\bdo|\bca|\bis)nt\b|(?<=\bdid)nt\b")
_EXPANSIONS = {"'d": " would", "'ll": " will", "'re": " are", "'ve": " have", "'m": " am"}
_CONTRACTION = re.compile(rf"(?:{'|'.join(_EXPANSIONS)})\b")
_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|\d+|[?!£$€]")
_CLAUSE_END = re.compile(r"[;:]|\s[-–—]\s|\b(?=but\b|however\b)")
# What follows one of these, in its sentence, is not asserted.
_CONDITION = re.compile(
    r"(?<!know )(?<!see )(?<!wondering )(?<!ask )\b(?:if|unless|should (?:we|you|your|there)|in the event)\b"
    r"(?! (?:so|possible|that (?:works|suits)"
    r"|you(?:'re| are|'d| would)? (?:still )?(?:interested|available|free|keen)))"
)
_NEGATIONS = frozenset({"not", "no", "unable", "never"})


@lru_cache(maxsize=8192)
def _list_character_ngrams(word: str) -> list[str]:
    """Return a feature such as "c:job" for each 3-, 4- and 5-gram of `word`, padded with a space at each end."""
    padded = f" {word} "
    return [
        CHARACTER_NGRAM_PREFIX + padded[start : start + length]
        for length in _NGRAM_LENGTHS
        for start in range(len(padded) - length + 1)
    ]


def _tokenize(text: str) -> list[str]:
    """Return the words and "?!£$€" signs in the lower-case `text`, with contractions expanded and numbers as "0"."""
    text = _CONTRACTION.sub(lambda match: _EXPANSIONS[match[0]], _NEGATIVE_CONTRACTION.sub(" not", text))
    return ["0" if token.isdigit() else token for token in _TOKEN.findall(text)]


def _iter_ngrams(prefix: str, tokens: list[str]) -> Iterator[str]:
    """Yield "prefix:token" for each of `tokens`, and then "prefix:first second" for each adjacent pair."""
    yield from (f"{prefix}:{token}" for token in tokens)
    yield from (f"{prefix}:{first} {second}" for first, second in pairwise(tokens))


def _iter_clause_features(clause: str) -> Iterator[str]:
    """Yield the word unigrams, word bigrams and character n-grams of `clause`, which is not part of a condition.

    Each of up to six words after a negation, such as "not", also gives the feature "n:word".
    """
    tokens = _tokenize(clause)
    yield from _iter_ngrams("w", tokens)
    for index, token in enumerate(tokens):
        yield from _list_character_ngrams(token)
        if token in _NEGATIONS:
            yield from (f"n:{word}" for word in tokens[index + 1 : index + 1 + _NEGATION_SCOPE_WORD_COUNT])


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents, and with "link" in place of each URL or email address."""
    return _ADDRESS.sub("link", strip_accents(text.lower().replace("’", "'")))


def extract_features(subject: str, sentences: Sequence[str]) -> set[str]:
    """Return the reply classifier's features for a mail's `subject` and the first 3,000 characters of its `sentences`.

    They are n-grams with a prefix for their context: "s:" for the subject, "w:" for body words, "c:" for their
    characters, "if:" in a condition and "n:" after a negation. `SMOOTHING_FEATURE` is always included. A subject that
    starts with "Re:" gives "s:re" instead of its n-grams. An empty body gives "no body", and the subject replaces it.
    """
    subject = _normalize_text(subject)
    features = {"s:re"} if subject.startswith("re:") else set(_iter_ngrams("s", _tokenize(subject)))
    features.add(SMOOTHING_FEATURE)
    text = _normalize_text("\n".join(sentences)[:_MAX_TEXT_LENGTH])
    if not text:
        features.add("no body")
    for sentence in (text or subject).split("\n"):
        match = _CONDITION.search(sentence)
        assertion_end = match.start() if match else len(sentence)
        features.update(_iter_ngrams("if", _tokenize(sentence[assertion_end:])))
        for clause in _CLAUSE_END.split(sentence[:assertion_end]):
            features.update(_iter_clause_features(clause))
    return features
