"""JSON and protobuf, fast enough to generate load."""

import functools
import json
import re
from types import SimpleNamespace
from typing import Any

from google.protobuf import json_format, message_factory

from lab import schema

CALL, EVENT = "scheduler.Call", "scheduler.Event"


class Template:
    """An encoded message in which each `<name>` takes a number of the same width, so no length changes."""

    def __init__(self, encoded: bytes) -> None:
        escaped = encoded.replace(b"%", b"%%")
        self.format = re.sub(rb"<([a-z]+)>", lambda mark: b"%%(%b)0%dd" % (mark[1], len(mark[0])), escaped)

    def fill(self, **numbers: int) -> bytes:
        return self.format % {name.encode(): number for name, number in numbers.items()}


class Json:
    media_type = "application/json"

    def encode(self, kind: str, message: dict) -> bytes:
        return json.dumps(message, separators=(",", ":")).encode()

    def decode(self, kind: str, encoded: bytes) -> tuple[str, Any]:
        """The `type` of a call or event, and the message with its fields as attributes."""
        message = json.loads(encoded, object_hook=lambda fields: SimpleNamespace(**fields))
        return message.type, message

    def enum_name(self, message: Any, field: str) -> str:
        return getattr(message, field)

    def offers_event(self, offers: list[bytes]) -> bytes:
        return b'{"type":"OFFERS","offers":{"offers":[%b]}}' % b",".join(offers)


class Protobuf:
    media_type = "application/x-protobuf"

    def encode(self, kind: str, message: dict) -> bytes:
        return json_format.ParseDict(message, _message_class(kind)()).SerializePartialToString()

    def decode(self, kind: str, encoded: bytes) -> tuple[str, Any]:
        message = _message_class(kind).FromString(encoded)
        return self.enum_name(message, "type"), message

    def enum_name(self, message: Any, field: str) -> str:
        return message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name

    def offers_event(self, offers: list[bytes]) -> bytes:
        entries = b"".join(field_head("scheduler.Event.Offers", "offers", len(offer)) + offer for offer in offers)
        return self.encode(EVENT, {"type": "OFFERS"}) + field_head(EVENT, "offers", len(entries)) + entries


Encoding = Json | Protobuf
ENCODINGS: dict[str, Encoding] = {"json": Json(), "protobuf": Protobuf()}


@functools.lru_cache
def field_head(kind: str, field: str, size: int) -> bytes:
    """What comes before a protobuf submessage of this size."""
    return _varint(_message_class(kind).DESCRIPTOR.fields_by_name[field].number << 3 | 2) + _varint(size)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


@functools.cache
def _message_class(kind: str) -> type:
    return message_factory.GetMessageClass(schema.mesos().FindMessageTypeByName(f"mesos.v1.{kind}"))
