"""A real Mesos on loopback, with the gate in front."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .basics import JSON, endpoint, free_address, request, status_of, wait
from .usage import Usage

AGENT = "cpus:8;mem:16384"


def rule(name: str, settings: str) -> str:
    return f'[[frameworks]]\nmatch = {{ name = "{name}" }}\n{settings}\n'


def _is_zookeeper_serving(address: str) -> bool:
    """It listens a while before it serves."""
    try:
        with socket.create_connection(endpoint(address), timeout=1) as connection, connection.makefile("rb") as answer:
            connection.sendall(b"srvr")
            return b"Mode: standalone" in answer.read()
    except OSError:
        return False


class Lab(Usage):
    """Frameworks go to `url`, which is the master until a gate is started."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.dir = folder
        self.mesos = Path(os.environ["MESOS_BIN"])
        self.program = os.environ["OFFERGATE"]
        self.processes: list[subprocess.Popen] = []
        self.frameworks: list = []
        self.masters: dict[str, subprocess.Popen] = {}
        self.agents: dict[str, subprocess.Popen] = {}
        self.auth: dict = {}
        self.socket: socket.socket | None = None

    def spawn(self, name: str, *command: object, stdin: Any = None, **env: str) -> subprocess.Popen:
        with open(self.dir / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                [str(c) for c in command],
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env=os.environ | {"STATE_DIRECTORY": "", "XDG_STATE_HOME": str(self.dir)} | env,
                start_new_session=True,
                stdin=stdin,
            )
        self.processes.append(process)
        return process

    def log(self, name: str) -> str:
        return (self.dir / f"{name}.log").read_text(errors="replace")

    def zookeeper(self, jars: str = "/usr/share/java/zookeeper.jar") -> str:
        address = free_address()
        config = self.dir / "zoo.cfg"
        config.write_text(
            f"tickTime=500\ndataDir={self.dir}/zk\nclientPortAddress=127.0.0.1\n"
            f"clientPort={address.split(':')[1]}\nadmin.enableServer=false\n"
        )
        self.spawn(
            "zookeeper",
            "java",
            "-Dzookeeper.jmx.log4j.disable=true",
            "-cp",
            jars,
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            config,
        )
        assert wait(lambda: _is_zookeeper_serving(address)), self.log("zookeeper")
        return address

    def cluster(self, agents: int | list[str] = 2, *flags: str, masters: int = 1) -> None:
        addresses = [free_address() for _ in range(masters)]
        self.detect = f"zk://{self.zookeeper()}/mesos" if masters > 1 else addresses[0]
        if masters > 1:
            flags += (f"--zk={self.detect}", f"--quorum={masters // 2 + 1}")
        for address in addresses:
            self.master(address, *flags)
        assert wait(self.leader), "no master leads"
        specs = [AGENT] * agents if isinstance(agents, int) else agents
        for spec in specs:
            self.agent(spec)
        self.await_agents()
        self.url = self.leader()
        threading.Thread(target=self.watch, args=(self.leader, self.auth), daemon=True).start()

    def master(self, address: str, *flags: str, **env: str) -> subprocess.Popen:
        port = address.split(":")[1]
        own = ["--ip=127.0.0.1", "--hostname=127.0.0.1", f"--port={port}", f"--work_dir={self.dir}/master{port}"]
        self.masters[address] = self.spawn(f"master{port}", self.mesos / "mesos-master", *own, *flags, **env)
        return self.masters[address]

    def agent(self, spec: str, *flags: str) -> subprocess.Popen:
        name = f"agent{len(self.agents)}"
        port = free_address().split(":")[1]
        self.agents[name] = self.spawn(
            name,
            self.mesos / "mesos-agent",
            "--ip=127.0.0.1",
            f"--hostname={name}",
            f"--port={port}",
            f"--work_dir={self.dir}/{name}",
            f"--master={self.detect}",
            "--registration_backoff_factor=100ms",
            f"--resources={spec};disk:10000;ports:[31000-32000]",
            *flags,
        )
        return self.agents[name]

    def await_agents(self) -> None:
        assert wait(lambda: sum(agent["active"] for agent in self.get("/slaves")["slaves"]) == len(self.agents))

    def leader(self) -> str | None:
        alive = (a for a, p in self.masters.items() if p.poll() is None)
        return next((a for a in alive if status_of(a, "/api/v1", self.auth) == 405), None)

    def await_quorum(self) -> None:
        def all_voting() -> bool:
            replies = (request(a, "GET", "/metrics/snapshot", headers=self.auth)[2] for a in self.masters)
            return all(json.loads(reply).get("registrar/log/recovered") for reply in replies)

        assert wait(all_voting), "a master's log did not recover"

    def kill_leader(self) -> None:
        """Returns once another master leads."""
        self.await_quorum()
        old = self.masters[self.leader()]
        old.kill()
        old.wait()
        assert wait(self.leader), "no new master was elected"

    def get(self, path: str) -> dict:
        return json.loads(request(self.leader(), "GET", path, headers=self.auth)[2])

    def operator(self, call: dict) -> int:
        return request(self.leader(), "POST", "/api/v1", json.dumps(call).encode(), JSON | self.auth)[0]

    def write_config(self, policy: str, proxy: str = "", mesos: str = "") -> None:
        masters = mesos if "masters" in mesos else f"masters = {json.dumps(list(self.masters))}\n{mesos}"
        staged = self.dir / "staged.toml"
        staged.write_text(
            f'[proxy]\nlisten = "{self.listen}"\nadmin = "{self.admin}"\n'
            f'state_dir = "{self.dir}/state"\n{proxy}\n[mesos]\n{masters}\n{policy}\n'
        )
        staged.replace(self.dir / "offergate.toml")

    def gate(
        self, policy: str = "", proxy: str = "", mesos: str = "", ready: bool = True, activated: bool = False
    ) -> None:
        """With `activated` the lab holds the listening socket, as systemd does."""
        self.listen = free_address()
        self.admin = free_address()
        if activated:
            self.socket = socket.create_server(endpoint(self.listen), backlog=4096)
        self.url = self.listen
        self.write_config(policy, proxy, mesos)
        self.start_gate(ready)

    def start_gate(self, ready: bool = True, **env: str) -> None:
        activation = ["sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null', "sh"] if self.socket else []
        command = [*activation, self.program, "run", "--config", self.dir / "offergate.toml"]
        self.process = self.spawn("gate", *command, stdin=self.socket, **env)
        assert wait(lambda: status_of(self.admin, "/readyz" if ready else "/healthz") == 200), self.log("gate")
        if ready:
            # A gate that enforces no limit is ready before its first snapshot.
            assert wait(lambda: b"not been loaded yet" not in request(self.admin, "GET", "/readyz")[2])

    def cli(self, *words: object, admin: str | None = None) -> subprocess.CompletedProcess[str]:
        command = [self.program, *map(str, words), "--admin", admin or self.admin]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)

    def ask(self, *words: object, admin: str | None = None) -> Any:
        """What a command prints with --json."""
        done = self.cli(*words, "--json", admin=admin)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def stop_gate(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def logs(self, words: str) -> bool:
        return wait(lambda: words in self.log("gate"))

    def at_master(self, framework: object) -> dict | None:
        """The master's entry, whose `used_resources` counts executors too."""
        return next((f for f in self.get("/frameworks")["frameworks"] if f["id"] == framework.id), None)

    def close(self) -> None:
        self.closed = True
        for framework in self.frameworks:
            framework.disconnect()
        for process in reversed(self.processes):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if self.socket:
            self.socket.close()


@contextmanager
def temporary_lab() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, closing(Lab(Path(folder))) as lab:
        yield lab
