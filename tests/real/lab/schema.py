"""Protobuf descriptors, both ours and those that the installed Mesos reports."""

import functools
import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

_compiling = threading.Lock()


def compile_folder(folder: Path) -> descriptor_pool.DescriptorPool:
    with tempfile.NamedTemporaryFile() as out:
        files = [str(file.relative_to(folder)) for file in folder.rglob("*.proto")]
        includes = [f"-I{folder}", f"-I{Path(grpc_tools.__file__).parent / '_proto'}"]
        assert protoc.main(["protoc", *includes, "--include_imports", f"-o{out.name}", *files]) == 0
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read()).file:
            pool.Add(file)
        return pool


def mesos() -> descriptor_pool.DescriptorPool:
    # Threads that race here must get the same pool, and only one may run protoc.
    with _compiling:
        return _compile_mesos()


@functools.cache
def _compile_mesos() -> descriptor_pool.DescriptorPool:
    with tempfile.TemporaryDirectory() as folder:
        wanted = [
            "mesos/v1/master/master.proto",
            "mesos/v1/scheduler/scheduler.proto",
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


@functools.cache
def message_class(name: str) -> Any:
    """Mesos's message of this full name."""
    return message_factory.GetMessageClass(mesos().FindMessageTypeByName(name))
