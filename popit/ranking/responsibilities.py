"""The part of an advert that describes the work."""

from popit.store.models import Advert
from popit.text.segmentation import split_sentences
from popit.text.vocabulary import RANKING_TERMS

_MAX_INPUT_LENGTH = 6000
_MIN_WORD_COUNT = 5  # A shorter description is a job term, such as "Outside IR35", and gives no text.
_MAX_WORD_COUNT = 90  # About as many as the embedding model reads.


def extract_responsibilities(advert: Advert) -> str:
    """Return up to `_MAX_WORD_COUNT` words of the description, starting at its first sentence about the work.

    Sentences about the agency, the benefits or the law are skipped, unless there are no others. Any earlier sentences
    come last. Return "" if fewer than `_MIN_WORD_COUNT` words remain.
    """
    boilerplate, duty = (RANKING_TERMS.get_pattern(section, folded=False) for section in ("boilerplate", "duty"))
    sentences = list(split_sentences((advert.description or "")[:_MAX_INPUT_LENGTH]))
    sentences = [sentence for sentence in sentences if not boilerplate.search(sentence)] or sentences
    start_index = next((index for index, sentence in enumerate(sentences) if duty.search(sentence)), 0)
    words = " ".join(sentences[start_index:] + sentences[:start_index]).split()
    return " ".join(words[:_MAX_WORD_COUNT]) if len(words) >= _MIN_WORD_COUNT else ""
