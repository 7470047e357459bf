"""Protobuf descriptors, both ours and those that the installed Mesos reports."""

import functools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc


def compile_folder(folder: Path) -> descriptor_pool.DescriptorPool:
    with tempfile.NamedTemporaryFile() as out:
        files = [str(file.relative_to(folder)) for file in folder.rglob("*.proto")]
        includes = [f"-I{folder}", f"-I{Path(grpc_tools.__file__).parent / '_proto'}"]
        assert protoc.main(["protoc", *includes, "--include_imports", f"-o{out.name}", *files]) == 0
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read()).file:
            pool.Add(file)
        return pool


@functools.cache
def mesos() -> descriptor_pool.DescriptorPool:
    with tempfile.TemporaryDirectory() as folder:
        wanted = [
            "mesos/v1/master/master.proto",
            "mesos/scheduler/scheduler.proto",
            "mesos/authentication/authentication.proto",
            "messages/messages.proto",
        ]
        while wanted:
            name = wanted.pop()
            file = Path(folder, name)
            if not file.exists() and not name.startswith("google/"):
                program = Path(os.environ["MESOS_BIN"], "mesos-schema")
                text = subprocess.run([program, name], check=True, capture_output=True, text=True).stdout
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
                wanted += re.findall(r'^import "(.*)";', text, re.MULTILINE)
        return compile_folder(Path(folder))


class Codec:
    """JSON."""

    media_type = "application/json"

    def encode(self, call: dict) -> bytes:
        return json.dumps(call).encode(errors="surrogateescape")

    def decode(self, event: bytes) -> dict:
        return json.loads(event.decode(errors="replace"))


class Protobuf(Codec):
    media_type = "application/x-protobuf"

    def __init__(self) -> None:
        types = (mesos().FindMessageTypeByName(f"mesos.v1.scheduler.{name}") for name in ("Call", "Event"))
        self.call, self.event = map(message_factory.GetMessageClass, types)

    def encode(self, call: dict) -> bytes:
        return json_format.Parse(json.dumps(call), self.call()).SerializeToString()

    def decode(self, event: bytes) -> dict:
        return json_format.MessageToDict(self.event.FromString(event), preserving_proto_field_name=True)
