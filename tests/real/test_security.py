"""Authentication, ACLs and TLS."""

import contextlib
import json
import ssl
import subprocess
import urllib.request

import pytest

from lab import JSON, Framework, basic, free_address, idle, request, rule, status_of, wait, worker

SECRETS = {"gate": "gate-secret", "ana": "ana-secret", "bo": "bo-secret"}
OPERATOR = 'principal = "gate"\nsecret_file = "secret"'


def locked_cluster(lab, *flags):
    credentials = [{"principal": principal, "secret": secret} for principal, secret in SECRETS.items()]
    (lab.dir / "credentials").write_text(json.dumps({"credentials": credentials}))
    (lab.dir / "secret").write_text(SECRETS["gate"] + "\n")
    lab.auth |= basic("gate", SECRETS["gate"])
    lab.cluster(
        1,
        f"--credentials={lab.dir}/credentials",
        "--authenticate_http_frameworks",
        "--http_framework_authenticators=basic",
        "--authenticate_http_readwrite",
        "--authenticate_http_readonly",
        *flags,
    )


def test_rules_follow_the_authenticated_principal_and_wrong_credentials_change_nothing(lab):
    locked_cluster(lab)
    lab.gate('[[frameworks]]\nmatch = { principal = "ana" }\nlimits = { cpus = 3 }', mesos=OPERATOR)
    f = Framework(lab, "undeclared", worker(), headers=basic("ana", SECRETS["ana"]))
    assert wait(lambda: lab.using(f) == 3)

    # The second REVIVE is one that the gate would answer by itself.
    f.call("REVIVE")
    for kind in ("REVIVE", "TEARDOWN"):
        call = json.dumps({"type": kind, "framework_id": {"value": f.id}}).encode()
        assert [f.post(call, **basic("ana", "wrong")), f.post(call, **basic("bo", SECRETS["bo"]))] == [401, 400]
    assert f.post(b"{", **basic("ana", "wrong")) == 401
    assert request(lab.url, "POST", "/api/v1", b'{"type":"GET_STATE"}', JSON)[0] == status_of(lab.url, "/state") == 401
    assert lab.using(f) == 3 == lab.peak(f)

    f.disconnect()
    assert wait(lambda: not lab.at_master(f))
    stored = b"".join(file.read_bytes() for file in (lab.dir / "state").iterdir()).decode(errors="replace")
    assert not any(secret in lab.log("gate") + stored for secret in SECRETS.values())


def test_missing_operator_credentials_are_named_and_picked_up_when_saved(lab):
    locked_cluster(lab)
    policy = rule("job", "limits = { cpus = 3 }")
    lab.gate(policy, ready=False)
    assert lab.logs("set mesos.principal and mesos.secret_file") and status_of(lab.admin, "/readyz") == 503
    capped, free = (
        Framework(lab, name, worker(tasks=4), headers=basic("ana", SECRETS["ana"])) for name in ("job", "free")
    )
    assert wait(lambda: lab.using(free) == 4) and not capped.offers
    lab.write_config(policy, mesos=OPERATOR)
    assert wait(lambda: lab.using(capped) == 3)


@pytest.mark.parametrize("acl", ["view_frameworks", "view_tasks"])
def test_acls_that_hide_usage_are_named_and_free_no_headroom(lab, acl):
    hidden = {acl: [{"principals": {"values": ["gate"]}, "users": {"type": "NONE"}}]}
    locked_cluster(lab, f"--acls={json.dumps(hidden)}")
    lab.gate(rule("job", "limits = { cpus = 3 }"), mesos=OPERATOR)
    f = Framework(lab, "job", worker(), headers=basic("ana", SECRETS["ana"]))
    assert lab.logs("--acls") and wait(lambda: f.count("TASK_RUNNING") == 3) and len(f.states) == 3


def certify(lab, name, ca=None):
    issuer = (
        [
            "-CA",
            f"{ca}.pem",
            "-CAkey",
            f"{ca}.key",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        if ca
        else []
    )
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.pem"
    subprocess.run(command.split() + issuer, cwd=lab.dir, check=True, capture_output=True)


def test_a_masters_old_ciphers_are_named_and_a_modern_one_works_with_a_client_certificate(lab):
    for name, ca in [("ca", None), ("master", "ca"), ("gate", "ca")]:
        certify(lab, name, ca)
    address = free_address()
    files = {"ENABLED": "true", "KEY_FILE": "master.key", "CERT_FILE": "master.pem", "CA_FILE": "ca.pem"}
    env = {f"LIBPROCESS_SSL_{key}": value for key, value in files.items()}
    old = lab.master(address, **env)
    identity = 'ca_file = "ca.pem"\ncert_file = "gate.pem"\nkey_file = "gate.key"'
    lab.gate(mesos=f'masters = "https://{address}"\n{identity}', ready=False)
    assert lab.logs("LIBPROCESS_SSL_CIPHERS=ECDHE-RSA-AES128-GCM-SHA256")
    old.kill()
    old.wait()
    env |= {"LIBPROCESS_SSL_REQUIRE_CLIENT_CERT": "true", "LIBPROCESS_SSL_HOSTNAME_VALIDATION_SCHEME": "openssl"}
    lab.master(address, LIBPROCESS_SSL_CIPHERS="ECDHE-RSA-AES128-GCM-SHA256", **env)
    assert Framework(lab, "job", idle()).id


def test_the_gates_certificate_is_replaced_without_dropping_a_stream(lab):
    lab.cluster(1)
    for name, ca in [("old", None), ("new", None), ("gate", "old"), ("client", "old")]:
        certify(lab, name, ca)
    lab.gate(proxy='tls = { cert_file = "gate.pem", key_file = "gate.key", client_ca_file = "old.pem" }')

    def post(body, ca, identified=True, **headers):
        context = ssl.create_default_context(cafile=lab.dir / f"{ca}.pem")
        if identified:
            context.load_cert_chain(lab.dir / "client.pem", lab.dir / "client.key")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        return opener.open(
            urllib.request.Request(f"https://{lab.url}/api/v1/scheduler", json.dumps(body).encode(), JSON | headers)
        )

    subscribe = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "u", "name": "n"}}}
    with pytest.raises(OSError):
        post(subscribe, "old", identified=False)
    stream = post(subscribe, "old")
    framework = json.loads(stream.read(int(stream.readline())))["subscribed"]["framework_id"]
    certify(lab, "gate", "new")

    def revives():
        """A reload between the writing of the key and of the certificate keeps the old pair."""
        revive = {"type": "REVIVE", "framework_id": framework}
        with contextlib.suppress(OSError):
            return post(revive, "new", **{"Mesos-Stream-Id": stream.headers["Mesos-Stream-Id"]}).status == 202

    assert wait(revives)
