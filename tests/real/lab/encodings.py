"""Mesos's messages as JSON and as protobuf. A `kind` is a message's full name."""

import functools
import json
from types import SimpleNamespace
from typing import Any

from google.protobuf import json_format

from .schema import message_class

CALL = "mesos.v1.scheduler.Call"
EVENT = "mesos.v1.scheduler.Event"


class Json:
    media_type = "application/json"

    def encode(self, kind: str, message: dict) -> bytes:
        return json.dumps(message, separators=(",", ":")).encode()

    def decode(self, kind: str, encoded: bytes) -> dict:
        # The master passes on bytes that are not UTF-8.
        return json.loads(encoded.decode(errors="replace"))

    def view(self, kind: str, encoded: bytes) -> Any:
        """The message with its fields as attributes."""
        return json.loads(encoded, object_hook=lambda fields: SimpleNamespace(**fields))

    def enum_name(self, view: Any, field: str) -> str:
        return getattr(view, field)


class Protobuf:
    media_type = "application/x-protobuf"

    def encode(self, kind: str, message: dict) -> bytes:
        return json_format.ParseDict(message, message_class(kind)()).SerializeToString()

    def decode(self, kind: str, encoded: bytes) -> dict:
        return json_format.MessageToDict(self.view(kind, encoded), preserving_proto_field_name=True)

    def view(self, kind: str, encoded: bytes) -> Any:
        """The message with its fields as attributes. Unlike `decode`, it is fast enough to generate load."""
        return message_class(kind).FromString(encoded)

    def enum_name(self, view: Any, field: str) -> str:
        values = view.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
        return values[getattr(view, field)].name


Encoding = Json | Protobuf
ENCODINGS: dict[str, Encoding] = {"json": Json(), "protobuf": Protobuf()}


@functools.lru_cache
def field_head(kind: str, field: str, size: int) -> bytes:
    """What comes before a protobuf submessage of this size. The library cannot embed one that is already encoded."""
    number = message_class(kind).DESCRIPTOR.fields_by_name[field].number
    length_delimited = 2
    return _varint(number << 3 | length_delimited) + _varint(size)


def _varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)
