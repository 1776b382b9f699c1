"""Relay TCP on loopback with 10 ms of latency in each direction.

Takes the target port as its argument, and prints the port that it listens on.
"""

import queue
import socket
import sys
import threading
import time
from contextlib import suppress

LATENCY_SECONDS = 0.010


def send_when_due(pending_chunks, destination):
    """Send each (due_time, chunk) in `pending_chunks` at its due time. An empty chunk ends the stream."""
    with suppress(OSError):
        while True:
            due_time, chunk = pending_chunks.get()
            if (delay := due_time - time.monotonic()) > 0:
                time.sleep(delay)
            if not chunk:
                destination.shutdown(socket.SHUT_WR)
                return
            destination.sendall(chunk)


def copy_stream(source, destination):
    """Copy the socket `source` to `destination`, delaying each chunk by LATENCY_SECONDS."""
    pending_chunks = queue.SimpleQueue()
    threading.Thread(target=send_when_due, args=(pending_chunks, destination), daemon=True).start()
    destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while chunk := source.recv(1 << 20):
            pending_chunks.put((time.monotonic() + LATENCY_SECONDS, chunk))
    pending_chunks.put((time.monotonic() + LATENCY_SECONDS, b""))


def main(target_port):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            client, _ = listener.accept()
            server = socket.create_connection(("127.0.0.1", target_port))
            for source, destination in ((client, server), (server, client)):
                threading.Thread(target=copy_stream, args=(source, destination), daemon=True).start()


if __name__ == "__main__":
    main(int(sys.argv[1]))
