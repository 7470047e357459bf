"""A framework on Apache's own libmesos driver, the one that Spark and Marathon link. Python 2.

Usage: python2-mesos on_libmesos.py MASTER SETTINGS ORDERS

Prints a line of JSON for each callback. Each line that is added to the file ORDERS is a call of the
driver, as a JSON list of its name and arguments. `lab/drivers.py` describes the settings.
"""

import json
import sys
import time

from google.protobuf import json_format
from mesos.interface import Scheduler, mesos_pb2
from mesos.scheduler import MesosSchedulerDriver

LIVE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")
BRIEFLY = mesos_pb2.Filters(refuse_seconds=1)
SIGNATURES = {
    "abort": [],
    "acceptOffers": [mesos_pb2.OfferID, mesos_pb2.Offer.Operation, mesos_pb2.Filters],
    "acknowledgeStatusUpdate": [mesos_pb2.TaskStatus],
    "declineOffer": [mesos_pb2.OfferID, mesos_pb2.Filters],
    "killTask": [mesos_pb2.TaskID],
    "launchTasks": [mesos_pb2.OfferID, mesos_pb2.TaskInfo, mesos_pb2.Filters],
    "reconcileTasks": [mesos_pb2.TaskStatus],
    "requestResources": [mesos_pb2.Request],
    "reviveOffers": [],
    "sendFrameworkMessage": [mesos_pb2.ExecutorID, mesos_pb2.SlaveID, str],
    "stop": [bool],
    "suppressOffers": [],
    "updateFramework": [mesos_pb2.FrameworkInfo, str],
}


def say(kind, **fields):
    sys.stdout.write("\n" + json.dumps(dict(fields, kind=kind)) + "\n")
    sys.stdout.flush()


def plain(message):
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def convert(kind, value):
    if isinstance(value, list):
        return [convert(kind, item) for item in value]
    return json_format.ParseDict(value, kind()) if isinstance(value, dict) else kind(value)


def amount(offer, name):
    return sum(entry.scalar.value for entry in offer.resources if entry.name == name)


class Worker(Scheduler):
    def __init__(self, settings):
        self.settings = settings
        self.launched = 0
        self.live = set()

    def registered(self, driver, framework, master):
        say("registered", id=framework.value, version=master.version)

    def reregistered(self, driver, master):
        say("reregistered", version=master.version)

    def disconnected(self, driver):
        say("disconnected")

    def resourceOffers(self, driver, offers):
        for offer in offers:
            say("offer", id=offer.id.value, cpus=amount(offer, "cpus"), offer=plain(offer))
            wanted = self.settings.get("tasks", 1000) - len(self.live)
            fits = int(min(amount(offer, "cpus"), amount(offer, "mem") / 256, wanted))
            if fits > 0:
                driver.launchTasks(offer.id, [self.task(offer) for _ in range(fits)], BRIEFLY)
            elif not self.settings.get("hoards"):
                driver.declineOffer(offer.id, BRIEFLY)

    def task(self, offer):
        task = mesos_pb2.TaskInfo(name="work", slave_id=offer.slave_id)
        task.task_id.value = str(self.launched)
        command = self.settings.get("command", "sleep %s" % self.settings.get("seconds", 600))
        task.command.value = "TASK=%s; %s" % (self.launched, command)
        for name, value in (("cpus", 1), ("mem", 256)):
            task.resources.add(name=name, type=mesos_pb2.Value.SCALAR).scalar.value = value
        self.launched += 1
        self.live.add(task.task_id.value)
        return task

    def offerRescinded(self, driver, offer):
        say("rescinded", id=offer.value)

    def statusUpdate(self, driver, status):
        fields = plain(status)
        say("update", task=status.task_id.value, state=fields["state"], reason=fields.get("reason"), status=fields)
        if fields["state"] not in LIVE:
            self.live.discard(status.task_id.value)
        if self.settings.get("explicit_acks") is True:
            driver.acknowledgeStatusUpdate(status)

    def frameworkMessage(self, driver, executor, agent, data):
        say("message", executor=executor.value, agent=agent.value, data=data)

    def slaveLost(self, driver, agent):
        say("agent_lost", agent=agent.value)

    def executorLost(self, driver, executor, agent, status):
        say("executor_lost", executor=executor.value, agent=agent.value, status=status)

    def error(self, driver, message):
        say("error", message=message)


def main(master, settings, orders):
    arguments = [Worker(settings), convert(mesos_pb2.FrameworkInfo, settings["info"]), master]
    arguments.append(int(not settings.get("explicit_acks")))
    if "credential" in settings:
        arguments.append(convert(mesos_pb2.Credential, settings["credential"]))
    driver = MesosSchedulerDriver(*arguments)
    driver.start()
    say("started")
    line = ""
    while True:
        orders.seek(0, 1)
        line += orders.readline()
        if line.endswith("\n"):
            order = json.loads(line)
            line = ""
            method = order.pop(0)
            converted = [convert(kind, value) for kind, value in zip(SIGNATURES[method], order)]
            getattr(driver, method)(*converted)
            say("done", method=method)
        else:
            time.sleep(0.02)


main(sys.argv[1], json.loads(sys.argv[2]), open(sys.argv[3]))
