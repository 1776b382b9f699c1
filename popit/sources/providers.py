"""The mail providers whose servers and login procedures PopIt3 knows."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from popit.settings import Mailbox, MailProtocol


class Provider(NamedTuple):
    """A mail provider's address domains, servers and login instructions."""

    name: str
    domain_patterns: tuple[str, ...]  # Glob patterns for the domains of its users' addresses.
    hosts: tuple[str, ...]  # The first is the default.
    login_advice: str
    protocol: MailProtocol = MailProtocol.IMAP


OUTLOOK = Provider(
    "Outlook",
    ("outlook.*", "hotmail.*", "live.*", "msn.com"),
    (Mailbox().host, "imap-mail.outlook.com", "pop-mail.outlook.com"),
    "Outlook takes no password, so register an app as docs/mailboxes.md says",
    MailProtocol.POP3,
)
GMAIL = Provider(
    "Gmail",
    ("gmail.com", "googlemail.com"),
    ("imap.gmail.com", "imap.googlemail.com", "pop.gmail.com", "pop.googlemail.com"),
    "Make an app password at https://myaccount.google.com/apppasswords, which needs 2-Step Verification",
)
_PROVIDERS = (
    OUTLOOK,
    GMAIL,
    Provider(
        "Fastmail",
        ("fastmail.*",),
        ("imap.fastmail.com", "pop.fastmail.com"),
        "Make an app password for IMAP in Fastmail's Settings, under Privacy & Security",
    ),
    Provider(
        "iCloud",
        ("icloud.com", "me.com", "mac.com"),
        ("imap.mail.me.com",),
        "Make an app-specific password at https://account.apple.com, under Sign-In and Security",
    ),
)


def find_provider_by_address(address: str) -> Provider | None:
    """Return the provider whose `domain_patterns` match the domain of the mail `address`, or None if none does."""
    domain = address.lower().rpartition("@")[2]
    for provider in _PROVIDERS:
        if any(fnmatchcase(domain, pattern) for pattern in provider.domain_patterns):
            return provider
    return None


def find_provider_by_host(host: str) -> Provider | None:
    """Return the provider that runs the mail server `host`, or None if it is unknown."""
    return next((provider for provider in _PROVIDERS if host.lower().rstrip(".") in provider.hosts), None)
