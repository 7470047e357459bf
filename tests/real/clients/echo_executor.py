"""An executor that sends each framework message back, and exits with 3 at one that says "exit"."""

import base64
import http.client
import json
import os
import sys
import uuid


def call(kind: str, payload: dict) -> http.client.HTTPResponse:
    ids = {name: {"value": os.environ[f"MESOS_{name.upper()}"]} for name in ("framework_id", "executor_id")}
    agent = http.client.HTTPConnection(os.environ["MESOS_AGENT_ENDPOINT"])
    body = json.dumps({"type": kind, kind.lower(): payload, **ids})
    agent.request("POST", "/api/v1/executor", body, {"Content-Type": "application/json"})
    return agent.getresponse()


stream = call("SUBSCRIBE", {})
while length := stream.readline():
    event = json.loads(stream.read(int(length)))
    if event["type"] == "LAUNCH":
        status = {"task_id": event["launch"]["task"]["task_id"], "state": "TASK_RUNNING", "source": "SOURCE_EXECUTOR"}
        call("UPDATE", {"status": status | {"uuid": base64.b64encode(uuid.uuid4().bytes).decode()}})
    elif event["type"] == "MESSAGE" and base64.b64decode(event["message"]["data"]) != b"exit":
        call("MESSAGE", event["message"])
    elif event["type"] in ("MESSAGE", "SHUTDOWN"):
        sys.exit(3)
