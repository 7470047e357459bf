"""Forecasts, held against what the real master then does."""

import json
import signal
import time

from lab import Framework, Job, hollow_cluster, rule, wait, worker

BY_NAME = rule("*", 'group = "{name}"')


def test_a_forecast_of_a_guarantee_and_a_limit_comes_true_and_needs_no_gate(lab):
    hollow_cluster(lab, 10)
    lab.gate(BY_NAME)
    jobs = {name: Job(lab, name, *task) for name, task in {"etl": (2, 3), "ml": (4, 6), "<b>web": (2, 3)}.items()}
    time.sleep(28)
    changed = BY_NAME + "[groups.ml]\nguarantees = { cpus = 100 }\n[groups.etl]\nlimits = { cpus = 16 }\n"
    proposal = lab.dir / "next.toml"
    saved = lab.dir / "recording"
    page = lab.dir / "page.html"
    proposal.write_text(changed)
    forecast = lab.ask("whatif", proposal, "--since", "25s", "--save", saved)

    lab.write_config(changed)
    time.sleep(9)
    samples = []
    for _ in range(64):
        time.sleep(0.25)
        samples.append({name: len(job.running) * job.cpus for name, job in jobs.items()})
    told = {group["name"]: group["proposed"]["mean"]["cpus"] for group in forecast["groups"]}
    real = {name: sum(sample[name] for sample in samples) / len(samples) for name in jobs}
    assert all(abs(told[name] - real[name]) <= 0.05 * 160 for name in real), (told, real)
    assert forecast["groups"][0]["name"] == "etl" and forecast["groups"][0]["proposed"]["at_limit_seconds"] > 10

    lab.stop_gate(signal.SIGTERM)
    assert json.loads(lab.cli("whatif", proposal, "--from", saved, "--html", page, "--json").stdout) == forecast
    assert "&lt;b&gt;web" in page.read_text() and "<b>" not in page.read_text()
    assert "nothing was recorded" in lab.cli("whatif", proposal, "--from", saved, "--until", "2020-01-01").stderr
    saved.write_bytes(saved.read_bytes()[:-30])
    assert "damaged or cut short" in lab.cli("whatif", proposal, "--from", saved).stderr


def test_observing_says_how_much_is_over_and_which_tasks_would_go(lab):
    hollow_cluster(lab, 1)
    policy = rule("hog", "limits = { cpus = 10 }\npreemptible = true")
    policy += rule("owed", 'group = "owed"') + '[groups.owed]\nguarantees = { cpus = 4 }\npreempt_after = "1s"\n'
    lab.gate(policy, 'mode = "observe"')
    hog = Job(lab, "hog", cpus=1, seconds=1000)
    assert wait(lambda: lab.using(hog) == 16)
    Framework(lab, "owed", worker(1))
    assert wait(lambda: any(framework["would_preempt"] for framework in lab.ask("status")["observed"]), 30)
    overs = [over for framework in lab.ask("status")["observed"] for over in framework["over"]]
    assert [(over["limit"], over["by"]) for over in overs] == [(10, 6)]
    status = lab.cli("status").stdout
    assert "OVER BY" in status and any(task in status for task in hog.running), status
    assert lab.using(hog) == 16 and not hog.lost
