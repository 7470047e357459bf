"""The scheduler client for load. Unlike the lab's `Framework` it has no thread, keeps no events and never retries."""

import asyncio
from typing import Any

from lab import endpoint
from lab.encodings import CALL, EVENT, Encoding
from lab.streams import read_chunk, read_head

from . import messages
from .connections import PATIENCE, Blocking, Pool

PATH = "/api/v1/scheduler"
# Tells the synthetic master a framework's calls from the gate's own.
USER_AGENT = "bench"


class Client:
    """One subscription. Its calls go over `calls`, which other clients may share."""

    def __init__(self, encoding: Encoding, calls: Pool | Blocking) -> None:
        self.encoding = encoding
        self.calls = calls
        self.id = ""
        self.stream_id = ""
        self.unread = bytearray()
        # Of the last event, in bytes.
        self.last_size = 0

    async def subscribe(self, address: str, user: str = "root") -> None:
        self.reader, self.writer = await asyncio.open_connection(*endpoint(address))
        self.writer.write(self._post(messages.subscribe("bench", user)))
        async with asyncio.timeout(PATIENCE):
            (_, status, *_), headers = await read_head(self.reader)
        assert status == "200", f"SUBSCRIBE got {status}"
        self.stream_id = headers["mesos-stream-id"]
        event = await self.expect("SUBSCRIBED")
        self.id = event.subscribed.framework_id.value

    def close(self) -> None:
        self.writer.transport.abort()

    async def next_event(self) -> tuple[str, Any]:
        """Its type and its fields. Heartbeats are left out."""
        while True:
            event = self.encoding.view(EVENT, await self._next_record())
            kind = self.encoding.enum_name(event, "type")
            if kind != "HEARTBEAT":
                return kind, event

    async def expect(self, wanted: str) -> Any:
        async with asyncio.timeout(PATIENCE):
            kind, event = await self.next_event()
        assert kind == wanted, f"expected {wanted}, but got {event}"
        return event

    async def take_offers(self, count: int) -> list[Any]:
        offers: list[Any] = []
        while len(offers) < count:
            event = await self.expect("OFFERS")
            offers += event.offers.offers
        return offers

    def request(self, kind: str, payload: dict | None = None) -> bytes:
        return self._post(messages.call({"value": self.id}, kind, payload))

    async def call(self, kind: str, payload: dict | None = None) -> None:
        await self.calls.send(self.request(kind, payload))

    async def decline(self, offers: list[Any], refuse: float = 0) -> None:
        await self.call("DECLINE", messages.decline([{"value": offer.id.value} for offer in offers], refuse))

    def _post(self, call: dict) -> bytes:
        body = self.encoding.encode(CALL, call)
        headers = {
            "Host": "127.0.0.1",
            "User-Agent": USER_AGENT,
            "Content-Type": self.encoding.media_type,
            "Accept": self.encoding.media_type,
            "Content-Length": len(body),
        }
        if self.stream_id:
            headers["Mesos-Stream-Id"] = self.stream_id
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {PATH} HTTP/1.1\r\n{lines}\r\n".encode() + body

    async def _next_record(self) -> bytes:
        """A proxy may cut the stream into chunks anywhere."""
        while b"\n" not in self.unread:
            await self._read_more()
        start = self.unread.index(b"\n") + 1
        self.last_size = int(self.unread[:start])
        end = start + self.last_size
        while len(self.unread) < end:
            await self._read_more()
        record = bytes(self.unread[start:end])
        del self.unread[:end]
        return record

    async def _read_more(self) -> None:
        chunk = await read_chunk(self.reader)
        assert chunk, "the stream ended"
        self.unread += chunk
