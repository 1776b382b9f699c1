"""Redaction of the contact block, labelled details and phone numbers.

The CVs in redaction_samples/ are synthetic and model-labelled. Text between « and » must be removed, and all else kept.
"""

import re
from collections import Counter
from pathlib import Path

import docx
import pytest

from popit.ranking import profile, prompt
from popit.ranking.cv import CvDocument
from popit.settings import Scoring
from tests.ranking.helpers import get_system_prompt
from tests.ranking.test_redaction import ADDRESSES, WORK_HISTORY
from tests.support.mails import build_alert, build_job

SAMPLES_DIRECTORY = Path(__file__).with_name("redaction_samples")
PRIVATE_SPAN = re.compile("«[^»]*»")
PLACEHOLDER = re.compile(r"\[(?:email|phone|link|address|date of birth|NI number|personal detail)\]")


def load_samples(file_name):
    """Return the labelled text of each CV in `file_name`, by its title."""
    _, *titles_and_texts = re.split(r"^=== (.*)\n", (SAMPLES_DIRECTORY / file_name).read_text(), flags=re.M)
    return dict(zip(titles_and_texts[::2], titles_and_texts[1::2], strict=True))


def remove_labels(labelled_text):
    return re.sub("[«»]", "", labelled_text).strip()


def extract_cv_section(system_prompt):
    return system_prompt.partition("# CV\n")[2].rpartition("\n\n# Preferences")[0]


def redact_cv(text):
    """Return `text` as a request would contain it."""
    return extract_cv_section(prompt.build_system_prompt(profile.build_profile(CvDocument(text, ""), Scoring())))


def find_errors(labelled_text, redacted_text):
    """Return the private words that `redacted_text` has, and the public words that it lacks."""
    expected_words = Counter(re.findall(r"\w+", PRIVATE_SPAN.sub(" ", labelled_text)))
    actual_words = Counter(re.findall(r"\w+", PLACEHOLDER.sub(" ", redacted_text)))
    return list(actual_words - expected_words), list(expected_words - actual_words)


SAMPLES = load_samples("development.txt") | load_samples("additional.txt")
# The private words that are not removed, and the public words that are.
KNOWN_ERRORS = {
    "Irish, with a footer": ([], ["Seán", "Byrne"]),
    "Nigerian": (["Awka", "South"], []),
    "Brazilian": (["Brasileira"], []),
    "South African table with a header row": (["Excellent"], []),
    "prose at the end": (["3", "Kiln", "Cottages", "Lymm"], []),
}


@pytest.mark.parametrize("title", SAMPLES)
def test_private_text_is_removed_and_other_text_is_kept(title):
    errors = find_errors(SAMPLES[title], redact_cv(remove_labels(SAMPLES[title])))
    assert errors == KNOWN_ERRORS.get(title, ([], []))


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("template", ["Alex Example\n«{}»\n", "Alex Example | «{}» | SQL\n", "Address: «{}»\n"])
def test_usual_address_is_removed_and_work_history_is_kept(address, template):
    labelled_text = template.format(address) + WORK_HISTORY
    assert find_errors(labelled_text, redact_cv(remove_labels(labelled_text))) == ([], [])


def test_digests_equal_those_that_cached_scores_have():
    document = CvDocument(remove_labels(SAMPLES["German"]), "checksum")
    digests = profile.build_profile(document, Scoring(model="model")).digests
    assert digests == ("ac425f9496fa534987643f08", "005ea46421c1413acb721dd7")


def test_request_omits_details_in_docx_table_and_header(home, model_server):
    document = docx.Document()
    document.add_paragraph("Senior Data Engineer")
    for label, value in (("Mobile", "07700/900123"), ("Age", "41 (14 March 1985)"), ("Notice period", "4 weeks")):
        label_cell, value_cell = document.add_table(rows=1, cols=2).rows[0].cells
        label_cell.text, value_cell.text = label, value
    document.add_paragraph("Acme, Leeds, 03/2019 - 06/2021")
    document.sections[0].header.paragraphs[0].text = "Hillcrest, Otley Road, Leeds\talex@example.org"
    document.save(home / "cv.docx")
    home.set_settings("scoring", cv="~/cv.docx")
    home.import_mails(build_alert(build_job()))
    assert extract_cv_section(get_system_prompt(model_server.requests[0])) == (
        "Senior Data Engineer\nMobile\n[phone]\nAge\n[personal detail]\nNotice period\n4 weeks\n"
        "Acme, Leeds, 03/2019 - 06/2021\n[address] [email]"
    )

    code = "import newparser_jobserve; newparser_jobserve.main([]); print('phonenumbers' in sys.modules)"
    assert home.run_python(code) == "False\n", "a run without a request imports phonenumbers"
