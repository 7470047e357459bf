"""What the gate names as the cause is the cause."""

from lab import Framework, ignore, wait, worker
from lab.drivers import running


def test_a_hoarder_that_goes_around_the_gate_is_named_and_its_offers_are_not_free(lab):
    lab.cluster(1)
    lab.gate("")
    rogue = Framework(lab, "rogue", ignore, url=lab.leader())
    assert wait(lambda: rogue.offers)
    job = Framework(lab, "etl", worker())
    assert wait(lambda: '"rogue"' in lab.cli("explain", "etl").stdout, 40), lab.cli("explain", "etl").stdout
    assert lab.ask("status")["cluster"]["free"]["cpus"] == 0
    assert [entry["name"] for entry in lab.ask("log", "--reason", "hoarding")] == ["rogue"]

    assert lab.cli("kill", "rogue", "--yes").returncode == 0
    assert wait(lambda: lab.using(job), 30)


def test_a_driver_that_is_torn_down_at_the_master_is_finished(lab):
    lab.cluster(1)
    lab.gate("")
    driver = running(lab)
    assert lab.operator({"type": "TEARDOWN", "teardown": {"framework_id": {"value": driver.id}}}) == 200
    driver.sees("error")
    assert wait(lambda: lab.ask("frameworks") == [], 20)
    assert wait(lambda: "somebody tore it down" in lab.cli("explain", driver.id).stdout)
