"""Several gates, elected through ZooKeeper."""

import signal
import subprocess

from .basics import free_address, status_of, wait
from .cluster import Lab


class Contender:
    """One gate of an election, with a disk of its own. It has joined when this returns."""

    def __init__(self, lab: Lab, policy: str, election: str) -> None:
        self.lab = lab
        self.listen = free_address()
        self.admin = free_address()
        self.name = f"gate{len(lab.processes)}"
        self.file = lab.dir / f"{self.name}.toml"
        self.head = (
            f'[proxy]\nlisten = "{self.listen}"\nadmin = "{self.admin}"\nstate_dir = "{self.name}"\n'
            f'election = "{election}"\n[mesos]\nmasters = "{",".join(lab.masters)}"\n'
        )
        self.configure(policy)
        self.start()

    def configure(self, policy: str) -> None:
        self.file.write_text(self.head + policy)

    def start(self) -> None:
        joined = self.log().count("joined the election")
        self.process: subprocess.Popen = self.lab.spawn(self.name, self.lab.program, "run", "--config", self.file)
        assert wait(lambda: self.log().count("joined the election") > joined or self.process.poll()), self.log()

    def stop(self, how: signal.Signals) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def log(self) -> str:
        return self.lab.log(self.name) if (self.lab.dir / f"{self.name}.log").exists() else ""

    def is_active(self) -> bool:
        return status_of(self.admin, "/readyz") == 200
