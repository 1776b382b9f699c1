"""Redaction of personal data from the CV that is sent to the model."""

import random
import time

import pytest

from popit.ranking import redaction, request_redaction
from tests.ranking.helpers import get_system_prompt
from tests.support.mails import build_alert, build_job

ADDRESSES = [
    "12 High Street, Leeds, LS1 4AB",
    "12 High Street\nHeadingley\nLeeds\nWest Yorkshire\nLS6 4AB",
    "12 high street, leeds, ls1 4ab",
    "12 HIGH ST. LEEDS LS14AB",
    "Flat 3, Mill House, 221b Baker Street, London NW1 6XE",
    "Flat 3/2, 18 St. Mary's Rd, Newcastle upon Tyne, NE1 7RU",
    "Apartment 14\n7 Ruby Close\nStoke-on-Trent\nST4 2DE",
    "4 The Maltings, Ely CB7 4AB",
    "Flat 2, 9 Kingsway, London WC2B 6XF",
    "Rose Cottage, Church Lane, Little Snoring, Norfolk NR21 0AA",
    "The Old Rectory\nLittle Snoring\nNR21 0AA",
    "27 Heol y Bryn | Caerdydd | CF14 6HX",
    "12 High Street • Leeds • LS1 4AB",
    "12 High Street, Leeds",
    "12 High Street, London SW19",
    "12, Acacia Avenue",
    "PO Box 123, Leeds LS1 4AB",
    "350 5th Avenue, Apt 4B, New York, NY 10118",
    "8 Grafton Street, Dublin 2, D02 X285",
    "Hauptstraße 5, 10115 Berlin",
    "12 rue de Rivoli, 75001 Paris",
    "LS1 4AB",
]
BIRTH_LABELS = [
    "Date of birth: ",
    "DOB ",
    "D.O.B. ",
    "**Date of Birth:** ",
    "Born ",
    "Born in Leeds on ",
    "Birthdate - ",
    "Date of birth\n",
    "| DoB | ",
    "Date of birth (dd/mm/yyyy): ",
    "Date and place of birth: Leeds, ",
    "b. ",
]
BIRTH_DATES = [
    "14/03/1985",
    "14.3.85",
    "14th of March 1985",
    "March 14, 1985",
    "1985-03-14",
    "14-Mar-85",
    "1985",
    "March 1985",
    "14 03 1985",
    "14031985",
    "4 Sept. 1985",
    "03/1985",
]
EXPECTED_REDACTIONS = {
    "NI: QQ 12 34 56 C": "NI: [NI number]",
    "British, JG103759A, full licence": "British, [NI number], full licence",
    "National Insurance No. jg 10 37 59 a": "National Insurance No. [NI number]",
    "NINO\nJG-10-37-59": "NINO\n[NI number]",
    "14/03/1985 (DOB)": "[date of birth] (DOB)",
    "Date of birth\nNationality\n14/03/1985\nBritish": "Date of birth\nNationality\n[date of birth]\nBritish",
    "Alex | 14 March 1985 | British": "Alex | [date of birth] | British",
    "Address: Ty Gwyn, Llanfair | Python": "Address: [address] | Python",
    "Address: Ty Gwyn, Llanfair Tel: [phone]": "Address: [address] Tel: [phone]",
    "Home address\nTy Gwyn, Llanfair": "Home address\n[address]",
    "Alex Example 12 High Street Leeds LS1 4AB [email]": "Alex Example [address] [email]",
    "I live at 12 High Street in Leeds.": "I live at [address] in Leeds.",
    "12 High Street\nPython\nLS1 4AB": "[address]\nPython\n[address]",
    "Data Engineer\nLeeds LS1 4AB": "Data Engineer\nLeeds [address]",
    "2019 - 2021 Acme Ltd, London EC1A 1BB": "2019 - 2021 Acme Ltd, London [address]",
}
# Resembles dates of birth, addresses and postcodes, but must not be redacted.
WORK_HISTORY = """Senior Data Engineer, Acme, London, 01/03/2019 - 14/06/2021
March 2016 – February 2019 Fleet Street Media
2014 - 2016 Canary Wharf
Analyst | 01/09/2012 | 01/02/2014
Python 3, Java 17, Office 365, Google Drive, Windows 10, ISO 27001 Lead Auditor
Moved S3 5TB buckets and EC2 4GB hosts for 3 High Street banks, saving up to 100000 a year
IP address: allocation with DHCP
Address customers' needs; led 12 Engineers in a 3 way merger
Cloud-born 2018 start-up; an idea born in a 2017 hackathon
B.Sc. 2012, Q1 2020, B2B, 10 Years Experience"""


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("template", ["Alex Example\n{}\n", "Alex Example | {} | [phone]\n", "Address: {}\n"])
def test_address_is_redacted(address, template):
    assert (
        redaction.redact_personal_details(template.format(address) + WORK_HISTORY)
        == template.format("[address]") + WORK_HISTORY
    )


@pytest.mark.parametrize("label", BIRTH_LABELS)
def test_labelled_date_of_birth_is_redacted(label):
    for date in BIRTH_DATES:
        assert (
            redaction.redact_personal_details(f"{label}{date}\n{WORK_HISTORY}")
            == f"{label}[date of birth]\n{WORK_HISTORY}"
        )


@pytest.mark.parametrize(("text", "expected"), EXPECTED_REDACTIONS.items())
def test_personal_data_is_redacted_and_surrounding_text_is_kept(text, expected):
    assert redaction.redact_personal_details(f"{text}\n{WORK_HISTORY}") == f"{expected}\n{WORK_HISTORY}"


def test_lower_case_postcode_is_redacted_and_hardware_names_are_kept():
    work_history = "Developer at 3 Way Logistics. Built S3 2TB pipeline, EC2 4XL nodes."
    address = "Rose Cottage\nLittle Snoring\nNorfolk\nnr21 0hz"
    assert redaction.redact_personal_details(f"{address}\n{work_history}") == f"[address]\n{work_history}"


def test_long_repetitive_texts_are_redacted_within_five_cpu_seconds():
    fragments = ["1 ", "A ", "High Street, ", "Flat 1, ", "Born ", "a", "A-", "1 A Road\n", "Address: ", "St. ", ", "]
    random_text = "".join(random.Random(1).choices(fragments, k=4000))
    repeated_texts = [fragment * (20_000 // len(fragment)) for fragment in fragments]
    start_time = time.process_time()
    for text in (random_text, *repeated_texts):
        redaction.redact_personal_details(text)
    assert time.process_time() - start_time < 5


def test_model_request_contains_redacted_cv(home, model_server):
    (home / "cv.txt").write_text(f"Alex Example\n{ADDRESSES[0]}\nDOB:\t01.02.1985\nNI: QQ 12 34 56 C\n{WORK_HISTORY}")
    home.import_mails(build_alert(build_job()))
    expected = f"\nAlex Example\n[address]\nDOB: [date of birth]\nNI: [NI number]\n{WORK_HISTORY}\n"
    assert expected in get_system_prompt(model_server.requests[0])


@pytest.mark.parametrize(
    ("line", "private_text"),
    [
        ("Driving licence: READE809034S99AB", "809034"),
        ("Driving licence number READE709052S99AB", "709052"),
        ("T 07700 900123 | sam [at] home [dot] example", "sam"),
    ],
)
def test_licence_number_and_obfuscated_email_are_removed(line, private_text):
    assert private_text not in request_redaction.redact_cv(f"Sam Reader\nBaker\n{line}\n")
