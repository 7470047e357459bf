"""A blocking scheduler client that adds as little as it can to the time of a call."""

import http.client
import socket
import time
from typing import Any

from . import messages
from .encodings import CALL, EVENT, Encoding

PATH = "/api/v1/scheduler"
# Tells the synthetic master a framework's calls from the gate's own.
USER_AGENT = "bench"
PATIENCE = 30


def post(encoding: Encoding, body: bytes, stream_id: str = "") -> bytes:
    headers = {
        "Host": "127.0.0.1",
        "User-Agent": USER_AGENT,
        "Content-Type": encoding.media_type,
        "Accept": encoding.media_type,
        "Mesos-Stream-Id": stream_id,
        "Content-Length": len(body),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value != "")
    return f"POST {PATH} HTTP/1.1\r\n{lines}\r\n".encode() + body


class Client:
    """One subscription, and one connection for its calls that stays open."""

    def __init__(self, address: str, encoding: Encoding, user: str = "root") -> None:
        self.encoding, self.events, self.calls = encoding, _connect(address), _connect(address)
        self.events.sendall(post(encoding, encoding.encode(CALL, messages.subscribe("bench", user))))
        self.stream = http.client.HTTPResponse(self.events)
        self.stream.begin()
        assert self.stream.status == 200, f"SUBSCRIBE got {self.stream.status}"
        self.stream_id = self.stream.getheader("Mesos-Stream-Id")
        self.id = {"value": self.expect("SUBSCRIBED").subscribed.framework_id.value}

    def expect(self, wanted: str) -> Any:
        """The next event but for heartbeats, which must be of this type."""
        while True:
            self.last_size = int(self.stream.readline())
            kind, event = self.encoding.decode(EVENT, self.stream.read(self.last_size))
            if kind != "HEARTBEAT":
                assert kind == wanted, f"expected {wanted}, but got {event}"
                return event

    def request(self, kind: str, payload: dict | None = None) -> bytes:
        return post(self.encoding, self.encoding.encode(CALL, messages.call(self.id, kind, payload)), self.stream_id)

    def send(self, request: bytes) -> float:
        """Returns the seconds until the answer, which must be 202."""
        start = time.perf_counter()
        self.calls.sendall(request)
        answer = b""
        while b"\r\n\r\n" not in answer and (piece := self.calls.recv(4096)):
            answer += piece
        took = time.perf_counter() - start
        assert answer.startswith(b"HTTP/1.1 202"), f"a call got {answer!r}"
        return took

    def call(self, kind: str, payload: dict | None = None) -> None:
        self.send(self.request(kind, payload))

    def take_offers(self, count: int) -> list[Any]:
        offers: list[Any] = []
        while len(offers) < count:
            offers += self.expect("OFFERS").offers.offers
        return offers

    def decline(self, offers: list[Any]) -> None:
        self.call("DECLINE", messages.decline([{"value": offer.id.value} for offer in offers], 0))


def _connect(address: str) -> socket.socket:
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
