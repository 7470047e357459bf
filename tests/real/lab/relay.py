"""A TCP forwarder that stands for NAT, a firewall or a failing network."""

import socket
import threading
from contextlib import suppress

from .basics import endpoint, free_address
from .cluster import Lab


class Relay:
    """`heard` is all that clients have sent. Data that holds the bytes `swallow` goes no further."""

    def __init__(self, lab: Lab, target: str) -> None:
        self.address = free_address()
        self.target = target
        self.heard = b""
        self.is_open = True
        self.swallow: bytes | None = None
        self.sockets: list[socket.socket] = []
        self.listener = socket.create_server(endpoint(self.address))
        lab.frameworks.append(self)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with self.listener, suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(endpoint(self.target)) as server:
            self.sockets += [client, server]
            if self.is_open:
                answers = threading.Thread(target=self._copy, args=(server, client, False), daemon=True)
                answers.start()
                self._copy(client, server, True)
                answers.join()

    def _copy(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if not (self.swallow and self.swallow in data):
                    sink.sendall(data)
                if is_request:
                    self.heard += data
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        """Ends the connections that are open now."""
        for end in list(self.sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def block(self) -> None:
        """Also ends new ones, until `is_open` is set again."""
        self.is_open = False
        self.cut()

    def disconnect(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()
