"""HTTP/1.1 on asyncio's streams, for the peers that hold thousands of conversations."""

import asyncio


async def read_head(reader: asyncio.StreamReader) -> tuple[list[str], dict[str, str]]:
    """The words of a message's first line, and its headers by their names in lower case."""
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head.decode().strip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    return first.split(), {name.lower(): value.strip() for name, _, value in fields}


async def read_chunk(reader: asyncio.StreamReader) -> bytes:
    """Empty at the end of the body."""
    size = int(await reader.readuntil(b"\r\n"), 16)
    chunk = await reader.readexactly(size + 2)
    return chunk[:size]


async def read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    body = b""
    while chunk := await read_chunk(reader):
        body += chunk
    return body
