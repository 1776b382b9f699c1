"""Splitting text into sentences, and into passages around keywords."""

import re
from collections.abc import Iterable, Iterator

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?]) +|\n")
# Not after "Sr.", "Inc." or an initial, and not before a lower-case letter.
_STRICT_SENTENCE_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[SJDM]r\.)(?<!\bInc\.)(?<!\bSt\.)(?<!\bCo\.)(?<!\b[A-Z]\.) +(?=[^a-z])|\n"
)


def split_sentences(text: str, *, strict: bool = False) -> list[str]:
    """Split `text` at line breaks, and at spaces after ".", "!" or "?". A blank line gives an empty string.

    With `strict`, a sentence continues after an initial, "Dr.", "Inc." or the like, and before a lower-case letter.
    """
    return (_STRICT_SENTENCE_BOUNDARY if strict else _SENTENCE_BOUNDARY).split(text)


def _iter_offsets(keyword: str, text: str) -> Iterator[int]:
    """Yield the offset of each non-overlapping, case-sensitive occurrence of `keyword` in `text`."""
    offset = text.find(keyword)
    while offset >= 0:
        yield offset
        offset = text.find(keyword, offset + len(keyword))


def iter_passages(keywords: Iterable[str], text: str, radius: int) -> Iterator[str]:
    """Yield the parts of `text` within `radius` characters of the start of any of `keywords`, merging overlaps.

    Matching is case-sensitive. This is a prefilter for patterns that are too slow to run over a whole advert.
    """
    start = end = 0
    for offset in sorted(offset for keyword in keywords for offset in _iter_offsets(keyword, text)):
        if offset - radius > end:
            if end:
                yield text[start:end]
            start = offset - radius
        end = offset + radius
    if end:
        yield text[start:end]
