"""Extraction of the text of a .docx file, as Word shows it once tracked changes are accepted."""

from collections.abc import Iterator
from pathlib import Path

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from lxml import etree

_SECONDARY_PART_TYPES = (
    RELATIONSHIP_TYPE.HEADER,
    RELATIONSHIP_TYPE.FOOTER,
    RELATIONSHIP_TYPE.FOOTNOTES,
    RELATIONSHIP_TYPE.ENDNOTES,
)
# Deleted and moved text, a text box's fallback duplicate for old programs, and paragraph properties.
_SKIPPED_TAGS = {"del", "moveFrom", "Fallback", "pPr"}
_CHARACTER_BY_TAG = {"tab": " ", "ptab": " ", "sym": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Matches in an invisible element: hidden text, a deleted row, or the placeholder of an empty content control.
_HIDDEN_MARKER_XPATH = etree.XPath(
    "w:rPr/w:vanish[not(@w:val = '0' or @w:val = 'false')] | w:trPr/w:del | w:sdtPr/w:showingPlcHdr",
    namespaces={"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"},
)


def _iter_visible_text(parent: etree._Element) -> Iterator[str]:
    """Yield the pieces of visible text under `parent`, with a newline before and after each paragraph.

    Tables, content controls, text boxes and any other tag are included. Hidden and deleted text is skipped.
    """
    for element in parent.iterchildren("{*}*"):
        tag = etree.QName(element).localname
        if tag in _SKIPPED_TAGS or _HIDDEN_MARKER_XPATH(element):
            continue
        if tag == "t":
            yield element.text or ""
        elif tag == "p":
            yield from ("\n", *_iter_visible_text(element), "\n")
        elif tag in _CHARACTER_BY_TAG:
            yield _CHARACTER_BY_TAG[tag]
        else:
            yield from _iter_visible_text(element)


def extract_docx_text(path: Path) -> list[str]:
    """Return the body text of the .docx at `path`, then each distinct header, footer and set of notes.

    Hidden text and tracked deletions are omitted. For an invalid file, the libraries' exceptions propagate.
    """
    body = docx.Document(str(path)).part
    secondary_parts = [
        relationship.target_part for relationship in body.rels.values() if relationship.reltype in _SECONDARY_PART_TYPES
    ]
    parser = etree.XMLParser(resolve_entities=False)
    texts = ("".join(_iter_visible_text(etree.fromstring(part.blob, parser))) for part in (body, *secondary_parts))
    return list(dict.fromkeys(texts))
