"""POP3 and IMAP proxies to Dovecot that can inject faults. The POP3 proxy emulates Outlook."""

import re
import socket
import socketserver
import threading
import time
from contextlib import suppress

_MULTILINE_COMMANDS = (b"CAPA", b"UIDL", b"LIST", b"RETR", b"TOP")


class FaultProxy(socketserver.ThreadingTCPServer):
    """Records each client command in `commands`, and sets `overlapped` if the client pipelines any.

    `fault(command, reply)` may return bytes to send instead of `reply`, or (bytes, "cut" | "stall") to send them and
    then disconnect, immediately or after 3 seconds. A QUIT or DELE with a fault is not forwarded to the server.
    The PIPELINING capability is advertised only if `pipelining` is true.
    """

    daemon_threads = True

    def __init__(self, dovecot, pipelining=False, imap=False):
        super().__init__(("127.0.0.1", 0), _ImapHandler if imap else _Pop3Handler)
        self.dovecot, self.pipelining, self.port = dovecot, pipelining, self.server_address[1]
        self.commands, self.fault, self.was_pipelined = [], lambda command, reply: None, False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def count_commands(self, prefix):
        """Return the number of recorded commands that start with `prefix`."""
        return sum(command.startswith(prefix) for command in self.commands)


class _ProxyHandler(socketserver.BaseRequestHandler):
    def _forward_reply(self, client, command, reply):
        """Send `reply`, or the fault's replacement for it, to `client`. Return True if the session continues."""
        fault = self.server.fault(command, reply)
        if isinstance(fault, tuple):
            content, disconnect_mode = fault
        else:
            content = reply if fault is None else fault
            disconnect_mode = None
        if content:
            client.sendall(content)
        if disconnect_mode == "stall":
            time.sleep(3)
        return not disconnect_mode and bool(reply)


class _Pop3Handler(_ProxyHandler):
    def handle(self):
        proxy, certificates = self.server, self.server.dovecot.certificates
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server_context = certificates.create_server_context()
        server_context.set_alpn_protocols(["http/1.1"])
        tcp_socket = socket.create_connection(("127.0.0.1", proxy.dovecot.port))
        with (
            suppress(OSError),
            certificates.create_client_context().wrap_socket(tcp_socket, server_hostname="localhost") as upstream,
            server_context.wrap_socket(self.request, server_side=True) as client,
            upstream.makefile("rb") as replies,
        ):
            if client.selected_alpn_protocol():  # A strict server disconnects a client that offers HTTP by ALPN.
                return
            command, reply, buffer = b"", replies.readline(), b""
            while self._forward_reply(client, command, reply):
                while b"\r\n" not in buffer:
                    if not (received := client.recv(65536)):
                        return
                    buffer += received
                command, buffer = buffer.split(b"\r\n", 1)
                proxy.was_pipelined |= bool(buffer)
                proxy.commands.append(command)
                if command.startswith(b"AUTH XOAUTH2 "):
                    client.sendall(b"-ERR Protocol error. Connection is closed. 10\r\n")
                    return
                if command.startswith((b"QUIT", b"DELE")) and proxy.fault(command, b"+OK\r\n") is not None:
                    reply = b"+OK\r\n"
                    continue
                upstream.sendall(command + b"\r\n")
                lines = [replies.readline()]
                while (
                    lines[0].startswith(b"+OK")
                    and command.startswith(_MULTILINE_COMMANDS)
                    and lines[-1] not in (b".\r\n", b"")
                ):
                    lines.append(replies.readline())
                reply = b"".join(line for line in lines if proxy.pipelining or line != b"PIPELINING\r\n")


def _read_imap_reply(replies, tag):
    """Read from `replies` up to the line with `tag` or a continuation request, including any literals."""
    parts = []
    while line := replies.readline():
        parts.append(line)
        if literal := re.search(rb"\{(\d+)\}\r\n$", line):
            parts.append(replies.read(int(literal[1])))
        elif line.startswith((tag + b" ", b"+")):
            break
    return b"".join(parts)


class _ImapHandler(_ProxyHandler):
    """Passes each command to `fault` without its tag. A UID MOVE with a fault is not forwarded to the server."""

    def handle(self):
        proxy, certificates = self.server, self.server.dovecot.certificates
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tcp_socket = socket.create_connection(("127.0.0.1", proxy.dovecot.imap_port))
        with (
            suppress(OSError),
            certificates.create_client_context().wrap_socket(tcp_socket, server_hostname="localhost") as upstream,
            certificates.create_server_context().wrap_socket(self.request, server_side=True) as client,
            upstream.makefile("rb") as replies,
            client.makefile("rb") as commands,
        ):
            tag, command, reply = b"", b"", replies.readline()
            while self._forward_reply(client, command, reply) and (line := commands.readline()):
                if not reply.startswith(b"+"):
                    tag, _, command = line.strip().partition(b" ")
                    proxy.commands.append(command)
                reply = tag + b" OK Done\r\n"
                if not command.startswith(b"UID MOVE") or proxy.fault(command, reply) is None:
                    upstream.sendall(line)
                    reply = _read_imap_reply(replies, tag)
