"""What one client, one pipe or a proxy in front can do to the others: nothing."""

import http.client
import resource
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from lab import JSON, Framework, endpoint, free_address, idle, request, status_of, wait, worker
from lab.drivers import running
from lab.encodings import CALL

SUBSCRIBE = b'{"type":"SUBSCRIBE","subscribe":{"framework_info":{"user":"root","name":"%s"}}}'


def test_a_standard_error_that_nobody_reads_stops_nothing_and_its_losses_are_counted(lab):
    lab.cluster(0)
    lab.gate()
    lab.stop_gate(signal.SIGTERM)
    command = [lab.program, "run", "--log-level", "debug", "--config", lab.dir / "offergate.toml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as gate:
        try:
            assert wait(lambda: status_of(lab.admin, "/readyz") == 200)

            def has_dropped_lines():
                # At this level, each request that breaks off is logged.
                for _ in range(500):
                    with socket.create_connection(endpoint(lab.url)) as connection:
                        connection.sendall(b"GET")
                return b"offergate_log_lines_dropped_total 0\n" not in request(lab.admin, "GET", "/metrics")[2]

            assert wait(has_dropped_lines, 120) and Framework(lab, "job", idle()).call("REVIVE") == 202
            gate.terminate()
            assert gate.wait(30) == 0
        finally:
            gate.kill()


@pytest.mark.parametrize("first_bytes", [b"", b"POST /api/v1/scheduler HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"])
def test_leaked_connections_make_way_and_those_of_live_sessions_stay(lab, first_bytes):
    lab.cluster(1)
    lab.gate()
    resource.prlimit(lab.process.pid, resource.RLIMIT_NOFILE, (256, 256))
    f = Framework(lab, "job", idle())
    d = running(lab)
    calls = http.client.HTTPConnection(lab.url)

    def call():
        body = f.calls.encode(CALL, {"type": "SUPPRESS", "framework_id": {"value": f.id}})
        calls.request("POST", f.path, body, JSON | {"Mesos-Stream-Id": f.stream_id})
        with calls.getresponse() as reply:
            return reply.status

    assert call() == 202
    with ExitStack() as leaked:
        for address in [lab.url, lab.admin] * 300:
            leaked.enter_context(socket.create_connection(endpoint(address))).sendall(first_bytes)
        assert lab.logs("closing idle connections") and call() == 202
        newcomer = Framework(lab, "newcomer", worker(tasks=1))
        d.call("killTask", {"value": "0"})
        d.sees("update", state="TASK_KILLED")
        assert wait(lambda: newcomer.count("TASK_RUNNING")) and status_of(lab.admin, "/healthz") == 200
    calls.close()
    assert f.subscriptions == 1


def test_a_head_that_is_never_finished_is_closed(lab):
    lab.cluster(0)
    lab.gate()
    with socket.create_connection(endpoint(lab.url), timeout=40) as connection:
        connection.sendall(b"POST /api/v1/scheduler HTTP/1.1\r\n")
        assert connection.recv(1) == b""


def test_a_slow_reader_gets_every_answer_to_a_large_reconciliation(lab):
    lab.cluster(0)
    lab.gate()
    f = Framework(lab, "job", idle())
    answers = []

    def count(event):
        if event["type"] == "UPDATE":
            answers.append(None)
            if len(answers) == 1:
                # By then the gate's buffer is full.
                time.sleep(10)

    f._handle = count
    assert f.call("RECONCILE", {"tasks": [{"task_id": {"value": f"{n:0200}"}} for n in range(80_000)]}) == 202
    assert wait(lambda: len(answers) == 80_000, 120) and "cut its stream" not in lab.log("gate")


def test_a_framework_behind_a_default_nginx_runs_returns_and_leaves(lab):
    lab.cluster(1)
    lab.gate()
    front = free_address()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {lab.dir}/{kind};" for kind in kinds)
    (lab.dir / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {lab.dir}/nginx.pid; events {{}} http {{ access_log off; {paths}"
        f"server {{ listen {front}; location / {{ proxy_pass http://{lab.url}; }} }} }}"
    )
    lab.spawn("nginx", "/usr/sbin/nginx", "-e", "stderr", "-c", lab.dir / "nginx.conf")
    assert wait(lambda: status_of(front, "/version") == 200)
    f = Framework(lab, "job", worker(tasks=2), url=front)
    raw = http.client.HTTPConnection(front, timeout=40)
    assert wait(lambda: f.count("TASK_RUNNING") == 2)
    raw.request("POST", f.path, SUBSCRIBE % b"raw", JSON)
    stream = raw.getresponse()
    assert stream.readline()

    # Real clients subscribe again only after a stream that breaks, and not after one that ends.
    lab.stop_gate(signal.SIGTERM)
    with pytest.raises(http.client.IncompleteRead):
        stream.read()
    raw.close()
    lab.start_gate()
    assert wait(lambda: f.subscriptions == 2)
    f.disconnect()
    assert wait(lambda: not lab.at_master(f))
