"""Our declarations against the installed Mesos, and the config schema against the examples."""

import json
from pathlib import Path

import jsonschema
import pytest
import tomllib
from google.protobuf.descriptor import FieldDescriptor

from lab import schema

ROOT = Path(__file__).parents[2]
ROOTS = {
    "Call": "mesos.v1.scheduler.Call",
    "Event": "mesos.v1.scheduler.Event",
    "OperatorCall": "mesos.v1.master.Call",
    "OperatorResponse": "mesos.v1.master.Response",
    "DriverSubscribe": "mesos.scheduler.Call.Subscribe",
}
DRIVER_MESSAGES = """
    FrameworkRegistered ResourceOffers RescindResourceOffer StatusUpdate LostSlave ExitedExecutor
    ExecutorToFramework FrameworkError Authenticate AuthenticationMechanisms AuthenticationStep
    RegisterFramework ReregisterFramework UnregisterFramework LaunchTasks KillTask ReviveOffers ReconcileTasks
    StatusUpdateAcknowledgement
"""


def shape(field):
    kind = FieldDescriptor.TYPE_BYTES if field.type == FieldDescriptor.TYPE_STRING else field.type
    return field.number, kind, field.label == FieldDescriptor.LABEL_REPEATED


def compare(ours, theirs, seen):
    if not ours.GetOptions().map_entry:
        seen.add(ours.name)
    for field in ours.fields:
        other = theirs.fields_by_name[field.name]
        assert shape(field) == shape(other), other.full_name
        if field.message_type:
            compare(field.message_type, other.message_type, seen)
        for value in field.enum_type.values if field.enum_type else []:
            assert value.number == other.enum_type.values_by_name[value.name].number, value.name


def test_every_field_that_we_declare_is_as_mesos_has_it():
    ours = schema.compile_folder(ROOT / "proto")
    seen = set()
    alike = {
        "FrameworkRegistered": "FrameworkReregistered",
        "UnregisterFramework": "ResourceRequest",
        "ExecutorToFramework": "FrameworkToExecutor",
    }
    roots = [*ROOTS.items(), *((f"{one}Message", f"mesos.internal.{other}Message") for one, other in alike.items())]
    roots += [(f"{name}Message", f"mesos.internal.{name}Message") for name in DRIVER_MESSAGES.split()]
    for name, theirs in roots:
        compare(ours.FindMessageTypeByName(f"mesos.{name}"), schema.mesos().FindMessageTypeByName(theirs), seen)
    files = (ours.FindFileByName(file.name) for file in (ROOT / "proto").glob("*.proto"))
    assert seen == {name for file in files for name in file.message_types_by_name}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("Call.Type", "scheduler.Call.Type"), ("OperationType", "Offer.Operation.Type"), ("TaskState", "TaskState")],
)
def test_enums_that_decide_what_is_counted_are_complete(ours, theirs):
    ours = schema.compile_folder(ROOT / "proto").FindEnumTypeByName(f"mesos.{ours}")
    theirs = schema.mesos().FindEnumTypeByName(f"mesos.v1.{theirs}")
    assert set(theirs.values_by_name) - set(ours.values_by_name) <= {"UNKNOWN"}


def test_the_json_schema_takes_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "config/offergate.schema.json").read_text()))
    for example in (ROOT / "config").glob("*.toml"):
        validator.validate(tomllib.loads(example.read_text()))
    assert not validator.is_valid({"frameworks": [{"limts": {}}]})
    assert not validator.is_valid({"frameworks": [{"weight": "heavy"}]})
