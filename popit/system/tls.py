"""Transport security policy: the trusted certificate authorities, and the URLs to which a secret may be sent."""

import os
import ssl
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from popit.errors import SettingsError

CERTIFICATE_REMEDY = "Check the host name and the system clock; for a private certificate authority, set SSL_CERT_FILE"


@cache
def get_ssl_context(protocol: str = "http") -> ssl.SSLContext:
    """Return a cached client context that trusts the system's CAs, and those in SSL_CERT_FILE and REQUESTS_CA_BUNDLE.

    Raise SettingsError if either file cannot be loaded. `protocol` is only the cache key: each protocol needs its own
    context, because HTTP clients set ALPN on theirs, which then advertises HTTP to every server.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    system_paths = ssl.get_default_verify_paths()
    if system_paths.capath and any(name.endswith(".0") for name in os.listdir(system_paths.capath)):
        # A hashed directory is loaded on demand, which is much faster than loading the bundle.
        context.load_verify_locations(capath=system_paths.capath)
    elif os.path.exists(system_paths.openssl_cafile):
        context.load_verify_locations(system_paths.openssl_cafile)
    for ca_path in {os.environ.get("SSL_CERT_FILE"), os.environ.get("REQUESTS_CA_BUNDLE")} - {None, ""}:
        try:
            context.load_verify_locations(ca_path)
        except OSError as error:
            remedy = "Correct SSL_CERT_FILE or REQUESTS_CA_BUNDLE"
            raise SettingsError("A CA certificate file cannot be loaded", remedy, f"{ca_path}: {error}") from None
    return context


def is_secure_url(url: str) -> bool:
    """Return True if `url` uses HTTPS or a loopback host, so that no third party can read a request to it."""
    return urlsplit(url).scheme == "https" or _is_loopback_url(url)


def may_use_proxy(url: str) -> bool:
    """Return True if `url` is a remote HTTPS URL. A proxy from the environment must never receive plaintext."""
    return urlsplit(url).scheme == "https" and not _is_loopback_url(url)


def _is_loopback_url(url: str) -> bool:
    """Return True if the host of `url` is "localhost" or a loopback IP address."""
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
