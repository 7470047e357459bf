"""A greedy framework on pymesos, with its defaults. Prints each task state. Arguments: MASTER [SECONDS]."""

import sys
import uuid

from pymesos import MesosSchedulerDriver, Scheduler


class Greedy(Scheduler):
    def resourceOffers(self, driver, offers):
        for offer in offers:
            cpus = sum(r["scalar"]["value"] for r in offer["resources"] if r["name"] == "cpus")
            driver.launchTasks(offer["id"], [task(offer) for _ in range(int(cpus))])

    def statusUpdate(self, driver, update):
        print(update["state"], flush=True)


def task(offer):
    amounts = [
        {"name": name, "type": "SCALAR", "scalar": {"value": value}} for name, value in [("cpus", 1), ("mem", 32)]
    ]
    identity = {"name": "work", "task_id": {"value": str(uuid.uuid4())}, "agent_id": offer["agent_id"]}
    return identity | {"resources": amounts, "command": {"value": f"sleep {sys.argv[2] if sys.argv[2:] else 1}"}}


if __name__ == "__main__":
    MesosSchedulerDriver(Greedy(), {"user": "root", "name": "pymesos"}, sys.argv[1]).run()
