"""The debug log of the booking parser and the reconciler, in which each decision names its rule and evidence."""

import logging

import pytest

from tests.gym.helpers import parse_bookings
from tests.support.mails import GYM_SENDER, build_cancellation, build_court_booking, build_mail


@pytest.fixture
def gym_log(caplog):
    caplog.set_level(logging.DEBUG, logger="popit.gym")
    return caplog


def test_marketing_mail_logs_why_it_is_not_a_booking_mail(gym_log):
    parse_bookings(build_mail("Summer offers", "<p>Bring a friend.</p>", sender=GYM_SENDER))
    assert "is not a booking mail: it has no reference" in gym_log.text


def test_confirmation_logs_why_it_is_a_booking_mail(gym_log):
    parse_bookings(build_court_booking())
    assert "is a booking mail: it has a booking reference" in gym_log.text


def test_cancellation_logs_the_sentence_that_gives_its_status(gym_log):
    parse_bookings(build_cancellation("DL-7K2Q-93XA"))
    assert "is cancelled; evidence: a statement: 'Your booking DL-7K2Q-93XA has been cancelled.'" in gym_log.text


def test_change_logs_the_rule_that_matches_its_session(gym_log):
    parse_bookings(build_court_booking(), build_court_booking(subject="Booking changed", Time="19:00 - 20:00"))
    assert "rule 'same date' matches" in gym_log.text
