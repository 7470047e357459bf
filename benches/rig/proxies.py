"""The gate and its peers, each as one process before the same master."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lab import Lab, free_address, status_of, wait

T = TypeVar("T")

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    client_body_buffer_size 1m;
    keepalive_requests 100000000;
    keepalive_timeout 1h;
    upstream master {{
        server {master};
        keepalive 256;
        keepalive_requests 100000000;
    }}
    server {{
        listen {listen};
        location / {{
            proxy_pass http://master;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_read_timeout 1h;
        }}
    }}
}}
"""

HAPROXY = """
global
    maxconn 2048
defaults
    mode http
    option http-no-delay
    http-reuse always
    timeout connect 5s
    timeout client 1h
    timeout server 1h
listen mesos
    bind {listen}
    server master {master}
"""


@dataclass(frozen=True)
class Proxy:
    name: str
    address: str
    pid: int


def start_gate(lab: Lab, master: str, policy: str) -> Proxy:
    lab.gate(policy, mesos=f'masters = "{master}"')
    return Proxy("gate", lab.listen, lab.process.pid)


def start_all(lab: Lab, master: str, policy: str) -> list[Proxy]:
    return [
        _start_peer(lab, master, "nginx", NGINX, "-p", str(lab.dir), "-e", "stderr", "-c"),
        _start_peer(lab, master, "HAProxy", HAPROXY, "-db", "-f"),
        start_gate(lab, master, policy),
    ]


def versions() -> str:
    def version(name: str) -> str:
        output = subprocess.check_output([_program(name), "-v"], stderr=subprocess.STDOUT, text=True)
        return name + " " + re.findall(r"\d+\.\d+\.\d+", output)[0]

    return f"{version('nginx')} and {version('HAProxy')}"


def in_turns(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Each goes first equally often, so that drift hits all alike."""
    for first in range(rounds):
        for place in range(len(contenders)):
            yield contenders[(first + place) % len(contenders)]


def _start_peer(lab: Lab, master: str, name: str, template: str, *flags: str) -> Proxy:
    address = free_address()
    config = lab.dir / f"{name}.conf"
    config.write_text(template.format(listen=address, master=master))
    process = lab.spawn(name, _program(name), *flags, config)
    assert wait(lambda: status_of(address, "/api/v1") == 405, 10), lab.log(name)
    return Proxy(name, address, process.pid)


def _program(name: str) -> str:
    found = shutil.which(name.lower(), path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        sys.exit(f"{name} is missing: apt-get install {name.lower()}")
    return found
