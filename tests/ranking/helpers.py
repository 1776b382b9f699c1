"""Helpers for the ranking tests."""

import json


def parse_request_body(request):
    return json.loads(request.body)


def get_system_prompt(request):
    """Return the first message of the model request `request`, which contains the CV."""
    return parse_request_body(request)["messages"][0]["content"]


def assert_import_fails(home, *messages, **options):
    """Import `messages`, and check the failure with `Home.assert_fails`, which takes `options`."""
    home.assert_fails("process_emails", "--import", home.write_mails(*messages), **options)
