"""Dovecot, Apache and nginx instances that listen on loopback, each in a temporary directory."""

import grp
import itertools
import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from base64 import b64encode
from hashlib import sha1
from pathlib import Path

import pytest

PASSWORD = "pop pass#word"
OTHER_PASSWORDS = {"app@example.org": "abcdefghijklmnop", "phrase@example.org": "blue fish over moon"}
ACCESS_TOKEN = "access-" + "x" * 1500
DAV_USER, DAV_PASSWORD = "dav", "dav-sécret-€"
DAV_CREDENTIALS = {"username": DAV_USER, "password": DAV_PASSWORD}
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
IS_ROOT = os.geteuid() == 0
SERVER_USER = pwd.getpwnam("nobody") if IS_ROOT else pwd.getpwuid(os.geteuid())


def require_program(name, package):
    """Return the path of the program `name`, or skip the test and name the Debian `package` that provides it."""
    program_path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/bin")
    if not program_path:
        pytest.skip(f"needs the Debian package {package}")
    return program_path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def chown_to_server_user(*paths):
    for path in paths:
        os.chown(path, SERVER_USER.pw_uid, SERVER_USER.pw_gid)


class Certificates:
    """A test CA, and a certificate that it has signed for localhost and 127.0.0.1."""

    def __init__(self, directory):
        self.ca, self.pem, self.key = directory / "ca.pem", directory / "server.pem", directory / "server.key"
        (directory / "empty.cnf").write_text("[req]\ndistinguished_name = dn\n[dn]\n")
        command = [require_program("openssl", "openssl"), "req", "-x509", "-config", "empty.cnf", "-noenc"]
        command += ["-days", "9999"]  # The upgrade tests run with a clock that is decades ahead.
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        ca_options = "-subj /CN=test-ca -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE"
        ca_options += " -addext keyUsage=critical,keyCertSign"
        server_options = "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        server_options += " -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext authorityKeyIdentifier=keyid"
        for options in (ca_options, server_options):
            subprocess.run([*command, *options.split()], cwd=directory, check=True, capture_output=True)

    def create_server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.pem, self.key)
        return context

    def create_client_context(self):
        return ssl.create_default_context(cafile=self.ca)


class Server:
    """A server process, as a context manager. A subclass's `configure` writes its files and returns its command."""

    def __init__(self, certificates):
        self.certificates, self.port = certificates, find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="popit3-server-"))
        self.directory.chmod(0o755)  # The worker processes run as an unprivileged user.
        self._user_names = (f"user{number}" for number in itertools.count())

    def __enter__(self):
        environment = os.environ | {"DOVECOT_HOSTNAME": "localhost", "DOVECOT_HOSTDOMAIN": "localhost"}
        self.process = subprocess.Popen(self.configure(self.directory), env=environment, start_new_session=True)
        for _ in range(500):
            try:
                with socket.create_connection(("127.0.0.1", self.port)) as tcp_socket:
                    client_context = self.certificates.create_client_context()
                    client_context.wrap_socket(tcp_socket, server_hostname="localhost").close()
                return self
            except OSError:
                time.sleep(0.02)
        self.process.terminate()
        raise RuntimeError(
            f"{type(self).__name__} accepted no TLS connection on port {self.port}; see {self.directory}"
        )

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)


class Dovecot(Server):
    """Accepts PASSWORD for user0 to user2999, the logins in OTHER_PASSWORDS, and ACCESS_TOKEN for any user."""

    def configure(self, directory):
        require_program("/usr/lib/dovecot/imap", "dovecot-imapd")
        self.imap_port = next(port for port in iter(find_free_port, None) if port != self.port)
        if IS_ROOT:
            internal_user, internal_group, login_user = "dovecot", "dovecot", "dovenull"
        else:
            internal_user = login_user = SERVER_USER.pw_name
            internal_group = grp.getgrgid(SERVER_USER.pw_gid).gr_name
        passwords = dict.fromkeys((f"user{number}" for number in range(3000)), PASSWORD) | OTHER_PASSWORDS
        password_lines = [f"{user}:{{PLAIN}}{password}\n" for user, password in passwords.items()]
        (directory / "passwords").write_text("".join(password_lines))
        (directory / "dovecot.conf").write_text(f"""
protocols = pop3 imap
listen = 127.0.0.1
base_dir = {directory}/run
state_dir = {directory}/state
log_path = {directory}/server.log
default_internal_user = {internal_user}
default_internal_group = {internal_group}
default_login_user = {login_user}
first_valid_uid = 1
ssl = required
ssl_cert = <{self.certificates.pem}
ssl_key = <{self.certificates.key}
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
passdb {{
  driver = static
  mechanisms = xoauth2
  args = password={ACCESS_TOKEN}
}}
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = {directory}/passwords
}}
userdb {{
  driver = static
  args = uid={SERVER_USER.pw_uid} gid={SERVER_USER.pw_gid} home={directory}/%u
}}
mail_location = maildir:~/Maildir
pop3_uidl_format = %u
service pop3-login {{
  chroot =
  inet_listener pop3 {{
    port = 0
  }}
  inet_listener pop3s {{
    port = {self.port}
    ssl = yes
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox Papierkorb {{
    special_use = \\Trash
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {self.imap_port}
    ssl = yes
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
""")
        return [require_program("dovecot", "dovecot-pop3d"), "-F", "-c", directory / "dovecot.conf"]

    def create_mailbox(self, user=None):
        """Create an empty mailbox for `user`, or for a new user."""
        return Mailbox(self.directory, user or next(self._user_names))


class Mailbox:
    """A user's Maildir. A `folder` parameter is the name of an IMAP folder, or None for the inbox."""

    def __init__(self, server_directory, user):
        self.user, self.maildir = user, server_directory / user / "Maildir"
        self._file_numbers = itertools.count(1700000000)
        self.reset()

    def reset(self):
        """Delete all mail, and restart the UIDLs from 1."""
        shutil.rmtree(self.maildir.parent, ignore_errors=True)
        for path in (self.maildir.parent, self.maildir, *(self.maildir / name for name in ("cur", "new", "tmp"))):
            path.mkdir()
            chown_to_server_user(path)

    def _ensure_folder(self, folder):
        """Return the directory of `folder`, creating it if it does not exist."""
        directory = self.maildir / f".{folder}" if folder else self.maildir
        for path in (directory, *(directory / name for name in ("cur", "new", "tmp"))):
            if not path.exists():
                path.mkdir()
                chown_to_server_user(path)
        return directory

    def add_mails(self, *mails, folder=None, flags="", days_old=0):
        cur_directory = self._ensure_folder(folder) / "cur"
        for mail in mails:
            path = cur_directory / f"{next(self._file_numbers)}.test:2,{flags}"
            path.write_bytes(mail)
            chown_to_server_user(path)
            os.utime(path, (time.time() - days_old * 86400,) * 2)

    def list_files(self, folder=None):
        directory = self._ensure_folder(folder)
        return sorted([*(directory / "cur").iterdir(), *(directory / "new").iterdir()])

    def read_mails(self, folder=None):
        return [path.read_bytes() for path in self.list_files(folder)]

    def reset_uid_validity(self):
        """Delete Dovecot's index, so that the inbox gets a new UIDVALIDITY and its UIDs restart from 1."""
        for path in self.maildir.glob("dovecot*"):
            if "uidvalidity" not in path.name:
                path.unlink()


class WebServer(Server):
    """A WebDAV server with Basic authentication. /public/ serves the same files without authentication."""

    def _create_common_files(self, directory):
        for name in ("dav", "work"):
            (directory / name).mkdir()
            chown_to_server_user(directory / name)
        (directory / "htpasswd").write_text(
            f"{DAV_USER}:{{SHA}}{b64encode(sha1(DAV_PASSWORD.encode()).digest()).decode()}\n"
        )

    def get_public_url(self, url):
        """Return the URL that serves the resource at `url` without authentication."""
        return url.replace(f":{self.port}/", f":{self.port}/public/")

    def allocate_site(self):
        """Return the URL and directory of a new site. Neither the directory nor its parent exists yet."""
        name = next(self._user_names)
        return f"https://127.0.0.1:{self.port}/{name}/site/", self.directory / "dav" / name / "site"


class Apache(WebServer):
    def configure(self, directory):
        self._create_common_files(directory)
        module_names = "mpm_event authn_core authn_file authz_core authz_user auth_basic dav dav_fs ssl alias mime"
        load_directives = "\n".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in module_names.split()
        )
        (directory / "httpd.conf").write_text(f"""
ServerRoot {directory}
ServerName localhost
Listen 127.0.0.1:{self.port}
PidFile {directory}/httpd.pid
DefaultRuntimeDir {directory}
ErrorLog {directory}/server.log
User #{SERVER_USER.pw_uid}
Group #{SERVER_USER.pw_gid}
{load_directives}
TypesConfig /dev/null
AddType text/html .html
SSLEngine on
SSLCertificateFile {self.certificates.pem}
SSLCertificateKeyFile {self.certificates.key}
DavLockDB {directory}/work/lock
DocumentRoot {directory}/dav
Alias /public {directory}/dav
Redirect 301 /moved /
<Location />
  Dav On
  AuthType Basic
  AuthName dav
  AuthUserFile {directory}/htpasswd
  Require valid-user
</Location>
<Location /public>
  Require method GET
</Location>
Alias /listed {directory}/dav
<Location /listed>
  Require method GET PROPFIND
</Location>
""")
        return [require_program("apache2", "apache2"), "-DFOREGROUND", "-f", directory / "httpd.conf"]


class Nginx(WebServer):
    def configure(self, directory):
        self._create_common_files(directory)
        temp_path_directives = "".join(
            f"{module}_temp_path {directory}/work/{module};"
            for module in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        (directory / "nginx.conf").write_text(f"""
daemon off;
pid {directory}/nginx.pid;
{f"user nobody {grp.getgrgid(SERVER_USER.pw_gid).gr_name};" if IS_ROOT else ""}
events {{}}
http {{
  access_log off;
  {temp_path_directives}
  server {{
    listen 127.0.0.1:{self.port} ssl;
    ssl_certificate {self.certificates.pem};
    ssl_certificate_key {self.certificates.key};
    root {directory}/dav;
    dav_methods PUT DELETE MKCOL;
    auth_basic dav;
    auth_basic_user_file {directory}/htpasswd;
    location /public/ {{ alias {directory}/dav/; auth_basic off; dav_methods off; autoindex on; }}
    location /listed/ {{ alias {directory}/dav/; auth_basic off; dav_methods off; autoindex on; index none; }}
    location /small/ {{ client_max_body_size 1k; }}
    location /full/ {{ return 507; }}
    location /found/ {{ return 302 /; }}
    location /welcome/ {{ return 200 "Welcome"; }}
  }}
}}
""")
        return [require_program("nginx", "nginx-light"), "-e", directory / "server.log", "-c", directory / "nginx.conf"]
