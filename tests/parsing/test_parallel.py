"""Parsing on two cores."""

import os

from popit.mail.message import Mail
from popit.parsing import parallel
from popit.parsing.models import ParseResult
from popit.store.models import MailKind


def test_mail_is_parsed_by_parent_after_worker_dies():
    parent_pid, keys = os.getpid(), [str(index) for index in range(120)]

    def parse_mail(key, mail):
        if os.getpid() != parent_pid and int(key) > 50:
            os._exit(1)
        return ParseResult(kind=MailKind.IGNORED, sender=key)

    results = parallel.iter_results(lambda: ((key, Mail(b"")) for key in keys), parse_mail, len(keys))
    assert [result.sender for _, _, result in results] == keys
