"""A greedy framework on avmesos, the client of Airflow's provider. Prints each task state."""

import sys

from avmesos.client import MesosClient
from on_pymesos import task


def on_offers(offers):
    for offer in offers:
        details = offer.get_offer()
        cpus = sum(r["scalar"]["value"] for r in details["resources"] if r["name"] == "cpus")
        tasks = [task(details) for _ in range(int(cpus))]
        if tasks:
            offer.accept(tasks)
        else:
            offer.decline()


client = MesosClient(mesos_urls=[f"http://{sys.argv[1]}"], frameworkName="avmesos")
client.on(MesosClient.OFFERS, on_offers)
client.on(MesosClient.UPDATE, lambda update: print(update["status"]["state"], flush=True))
client.register()
