"""Reservations that cross the gate's readings of the master. Mesos 1.9 answers an ACCEPT before it applies it."""

import pytest

from lab import Framework, idle, resources, rule, scalars, wait

RESERVED = {"role": "db", "reservation": {}}


def reserve_bit_by_bit(framework, offer):
    """The master authorises each operation by itself, so a call with many takes it longer to apply."""
    unreserved = scalars([entry for entry in offer["resources"] if "reservation" not in entry])
    [bit] = resources(cpus=0.001)
    operation = {"type": "RESERVE", "reserve": {"resources": [bit | RESERVED]}}
    framework.accept(offer, *[operation] * min(100, round(unreserved["cpus"] * 1000)))


@pytest.mark.every_release
def test_no_reading_of_the_master_frees_a_reservation_that_was_just_made(lab):
    lab.cluster(1, '--acls={"permissive": true}', "--allocation_interval=50ms")
    lab.gate(rule("db", "limits = { cpus = 4 }"))
    db = Framework(lab, "db", reserve_bit_by_bit, role="db")

    def reserved_after_a_reading():
        """A framework that comes and goes makes the gate read the master."""
        visitor = Framework(lab, "visitor", idle(0))
        visitor.call("TEARDOWN")
        visitor.disconnect()
        [agent] = lab.get("/slaves")["slaves"]
        return agent["reserved_resources"].get("db", {}).get("cpus", 0)

    assert wait(lambda: reserved_after_a_reading() >= 4, 90)
    seen = len(db.offers)
    assert wait(lambda: len(db.offers) > seen + 3)
    assert reserved_after_a_reading() == 4 == lab.ask("explain", "db")["used"]["cpus"]
