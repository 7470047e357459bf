"""What a real master with hollow agents spends on an allocation run, on an offer and on a task."""

import statistics
from collections.abc import Callable
from queue import Queue

from lab import Job, Lab, hollow_cluster, temporary_lab, wait
from rig import process, report
from rig.options import Options


class Customer(Job):
    """Answers offers only when it is told to, so that the master does one kind of work at a time."""

    def __init__(self, lab: Lab, agents: int) -> None:
        self.agents = agents
        self.arrivals: Queue[dict] = Queue()
        super().__init__(lab, "customer", cpus=16, seconds=0.1)
        self.held = self._await_offers()

    def _on_offers(self, offers: list[dict]) -> None:
        for offer in offers:
            self.arrivals.put(offer)

    def _await_offers(self) -> list[dict]:
        return [self.arrivals.get(timeout=30) for _ in range(self.agents)]

    def revive_in_vain(self) -> None:
        self.call("REVIVE")

    def renew_offers(self) -> None:
        self.call("DECLINE", {"offer_ids": [offer["id"] for offer in self.held]})
        self.revive()

    def revive(self) -> None:
        self.call("REVIVE")
        self.held = self._await_offers()

    def run_tasks(self) -> None:
        super()._on_offers(self.held)
        assert wait(lambda: not self.running), "the tasks did not end"


def run(options: Options) -> None:
    agents, rounds = (4, 1) if options.quick else (200, 20)
    runs, offers, tasks = [], [], []
    with temporary_lab() as lab:
        hollow_cluster(lab, agents, "--allocation_interval=1days")
        master = lab.masters[lab.leader()].pid
        customer = Customer(lab, agents)

        def cost_of(work: Callable[[], None]) -> float:
            before = process.cpu_at_rest(master)
            work()
            return process.cpu_at_rest(master) - before

        for _ in range(rounds):
            runs.append(cost_of(customer.revive_in_vain))
            offers.append((cost_of(customer.renew_offers) - runs[-1]) / agents)
            tasks.append(cost_of(customer.run_tasks) / agents)
            customer.revive()
    report.table(
        f"The master's CPU with {agents} agents, in µs, as the median of {rounds} rounds:",
        *("A REVIVE whose run finds nothing", "An offer and its part of a DECLINE", "A task from ACCEPT to its end"),
    )
    report.row(*(report.micros(statistics.median(costs)) for costs in (runs, offers, tasks)))
