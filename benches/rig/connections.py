"""Connections that stay open for calls. `send` returns the seconds until the answer, which must be 202."""

import asyncio
import socket
import time

from lab import endpoint
from lab.streams import read_head

PATIENCE = 30


class Pool:
    """A call takes any connection that is free, or waits for one."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.writers: list[asyncio.StreamWriter] = []
        self.free: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()

    async def open(self, count: int = 1) -> None:
        for _ in range(count):
            reader, writer = await asyncio.open_connection(*endpoint(self.address))
            self.writers.append(writer)
            self.free.put_nowait((reader, writer))

    async def send(self, request: bytes) -> float:
        reader, writer = await self.free.get()
        async with asyncio.timeout(PATIENCE):
            start = time.perf_counter()
            writer.write(request)
            (_, status, *_), _ = await read_head(reader)
            took = time.perf_counter() - start
        assert status == "202", f"a call got {status}"
        self.free.put_nowait((reader, writer))
        return took

    def close(self) -> None:
        for writer in self.writers:
            writer.close()


class Blocking:
    """Stops the event loop for the call. A turn of the loop would add to every latency, and so flatter the ratios."""

    def __init__(self, address: str) -> None:
        self.socket = socket.create_connection(endpoint(address), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def send(self, request: bytes) -> float:
        start = time.perf_counter()
        self.socket.sendall(request)
        answer = b""
        while b"\r\n\r\n" not in answer and (piece := self.socket.recv(4096)):
            answer += piece
        took = time.perf_counter() - start
        assert answer.startswith(b"HTTP/1.1 202"), f"a call got {answer!r}"
        return took

    def close(self) -> None:
        self.socket.close()
