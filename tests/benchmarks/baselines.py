"""The programs that PopIt3 is measured against. Each `configure_` function returns the program's command."""

import sys
from pathlib import Path

from tests.support.servers import IS_ROOT, PASSWORD, chown_to_server_user, require_program


def _create_client_directory(directory, config_text):
    """Create `directory` with an empty Maildir and a configuration file, and return the path of that file."""
    directory.mkdir(exist_ok=True)
    maildir = directory / "Maildir"
    for path in (maildir, maildir / "cur", maildir / "new", maildir / "tmp"):
        path.mkdir(exist_ok=True)
        chown_to_server_user(path)
    config_path = directory / "rc"
    config_path.write_text(config_text)
    config_path.chmod(0o600)
    return config_path


def configure_mpop(directory, user, port, ca_path, pipelining="auto"):
    config_text = f"""account default\nhost localhost\nport {port}\ntls on\ntls_starttls off\ntls_trust_file {ca_path}
auth user\nuser {user}\npassword "{PASSWORD}"\nkeep on\nonly_new on\nreceived_header off\npipelining {pipelining}
uidls_file {directory}/uidls\ndelivery maildir {directory}/Maildir\n"""
    return [require_program("mpop", "mpop"), "-q", "-C", _create_client_directory(directory, config_text)]


def configure_fetchmail(directory, user, port, ca_path):
    config_text = f"""set no bouncemail\nset no syslog\nset invisible
poll localhost service {port} protocol pop3 uidl no dns auth password user "{user}" password "{PASSWORD}"
ssl sslcertck sslcertfile "{ca_path}" keep no rewrite fetchsizelimit 0 bsmtp "{directory}/out.bsmtp"\n"""
    config_path = _create_client_directory(directory, config_text)
    return [
        require_program("fetchmail", "fetchmail"),
        "-s",
        "-f",
        config_path,
        "-i",
        directory / "ids",
        "--pidfile",
        directory / "pid",
    ]


def configure_getmail(directory, user, port, ca_path):
    config_text = f"""[retriever]\ntype = SimplePOP3SSLRetriever\nserver = localhost\nport = {port}\nusername = {user}
password = {PASSWORD}\nca_certs = {ca_path}
[destination]\ntype = Maildir\npath = {directory}/Maildir/\n{"user = nobody" if IS_ROOT else ""}
[options]\nread_all = false\ndelete = false\nreceived = false\ndelivered_to = false\nverbose = 0\n"""
    _create_client_directory(directory, config_text)
    return [Path(sys.executable).with_name("getmail"), "--getmaildir", directory, "--rcfile", "rc"]


def configure_mbsync(directory, user, port, ca_path):
    config_text = f"""IMAPStore far\nHost localhost\nPort {port}\nUser {user}\nPass "{PASSWORD}"\nSSLType IMAPS
CertificateFile {ca_path}\nAuthMechs LOGIN\n\nMaildirStore near\nInbox {directory}/Maildir\n
Channel all\nFar :far:\nNear :near:\nSync Pull\nSyncState *\n"""
    return [require_program("mbsync", "isync"), "-q", "-c", _create_client_directory(directory, config_text), "all"]


def count_delivered_mails(directory):
    """Return the number of mails in the BSMTP file or the Maildir in `directory`."""
    if (directory / "out.bsmtp").exists():
        return (directory / "out.bsmtp").read_bytes().count(b"\nDATA")
    return len(list((directory / "Maildir/new").iterdir()))


def build_parse_loop_command(directory):
    """Return a command that parses each mail in `directory` with `email` and Beautiful Soup, and extracts nothing."""
    code = """
import email, email.policy, pathlib, sys
from bs4 import BeautifulSoup
for path in pathlib.Path(sys.argv[1]).iterdir():
    for part in email.message_from_bytes(path.read_bytes()).walk():
        if part.get_content_type() == "text/html":
            BeautifulSoup(part.get_payload(decode=True).decode(), "html.parser")
"""
    return [sys.executable, "-c", code, directory]
