//! The whole gate over loopback, before a simulated master.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Response, StatusCode};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::App;
use super::bequest::Bequest;
use super::setup::Setup;
use crate::config::{self, MasterAddress, MesosConfig};
use crate::demo::client::Runner;
use crate::demo::master::SimulatedMaster;
use crate::engine::scenarios::world::agents;
use crate::model::{FrameworkId, Name};
use crate::net::master::{Client, Outgoing};
use crate::net::tls;
use crate::sim::{Job, Otherwise};
use crate::wire::Encoding::{Json, Protobuf};

const PATIENCE: Duration = Duration::from_secs(30);
const SUBSCRIBE: &str = r#"{"type":"SUBSCRIBE","subscribe":{"framework_info":{"user":"u","name":"raw"}}}"#;

struct Rig {
    master: SimulatedMaster,
    gate: App,
    folder: TempDir,
}

fn setup(master: &SimulatedMaster, folder: &Path, listen: &str, config: &str) -> Setup {
    let head = format!(
        "mesos.masters = '{}'\n[proxy]\nlisten = '{listen}'\nadmin = '127.0.0.1:0'\n",
        master.address
    );
    let text = format!("{head}state_dir = 'state'\n{config}");
    Setup::load(config::read(&folder.join("test.toml"), text.as_bytes(), None).unwrap().0).unwrap()
}

async fn eventually(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never came to be");
}

impl Rig {
    fn new(config: &str) -> Self {
        let master = SimulatedMaster::start(&agents(3, 8.0, 16384.0)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        Self {
            gate: App::start(
                setup(&master, folder.path(), "127.0.0.1:0", config),
                Some(folder.path().join("state")),
                Bequest::default(),
            )
            .unwrap(),
            master,
            folder,
        }
    }

    /// On the same socket, as under systemd.
    async fn restart(self, config: &str) -> Self {
        let Self { master, gate, folder } = self;
        let socket = gate.stop(true).await.socket.unwrap();
        let mut restarted = None;
        eventually(|| {
            let setup = setup(&master, folder.path(), "127.0.0.1:0", config);
            let inherited = Bequest { socket: socket.try_clone().ok(), election_entry: None };
            restarted = App::start(setup, Some(folder.path().join("state")), inherited).ok();
            restarted.is_some()
        })
        .await;
        Self { master, gate: restarted.unwrap(), folder }
    }

    fn run(&self, job: Job) -> Runner {
        Runner::start(job, self.gate.listen, Json, Json).unwrap()
    }

    fn cpus(&self, name: &str) -> f64 {
        self.master.inspect(|cluster| cluster.holdings(name).0.get(&Name::Cpus).to_f64())
    }

    async fn post(
        &self,
        headers: &[(&'static str, &str)],
        body: impl Into<Bytes>,
    ) -> Option<Response<Incoming>> {
        let all = [("content-type", "application/json")].into_iter().chain(headers.iter().copied());
        let headers: HeaderMap =
            all.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let outgoing = Outgoing {
            method: Method::POST,
            target: PathAndQuery::from_static("/api/v1/scheduler"),
            headers,
            body: body.into(),
        };
        let client =
            Client::new(tls::client(&MesosConfig::default(), &mut crate::util::small_file::read).unwrap());
        client
            .send(&MasterAddress { tls: false, authority: self.gate.listen.to_string() }, outgoing)
            .await
            .ok()
    }

    /// The stream id, the framework id and the stream, read up to SUBSCRIBED.
    async fn subscribe(&self) -> (String, FrameworkId, Incoming) {
        let (head, mut stream) = self.post(&[], SUBSCRIBE).await.unwrap().into_parts();
        let subscribed: serde_json::Value = serde_json::from_slice(&next_record(&mut stream).await).unwrap();
        let framework = subscribed["subscribed"]["framework_id"]["value"].as_str().unwrap().into();
        (head.headers["mesos-stream-id"].to_str().unwrap().into(), framework, stream)
    }

    fn inject(&self, framework: &FrameworkId, record: &[u8]) {
        if let Some(stream) = self.master.inner.lock().streams.get(framework) {
            stream.send(record);
        }
    }
}

/// Fails unless the next chunk is one whole record.
async fn next_record(stream: &mut Incoming) -> Bytes {
    let chunk = timeout(PATIENCE, stream.frame()).await.unwrap().unwrap().unwrap().into_data().unwrap();
    let start = chunk.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    assert_eq!(chunk[..start], *format!("{}\n", chunk.len() - start).as_bytes());
    chunk.slice(start..)
}

#[tokio::test]
async fn caps_hold_in_every_mix_of_encodings() {
    let rig = Rig::new("[defaults]\nlimits = { cpus = 3 }");
    let mixes = [(Json, Json), (Json, Protobuf), (Protobuf, Json), (Protobuf, Protobuf)];
    let job = Job { overreach: 2, ..Job::greedy("job", 1.0, 64.0) };
    let runners =
        mixes.map(|(calls, events)| Runner::start(job.clone(), rig.gate.listen, calls, events).unwrap());
    eventually(|| runners.iter().all(|runner| runner.job(|job| job.live == 3 && job.refused >= 2))).await;
    assert_eq!(rig.cpus("job"), 12.0);
}

#[tokio::test]
async fn unknown_events_and_calls_pass_byte_for_byte_and_a_heartbeat_flushes_each_event() {
    let rig = Rig::new("");
    let (stream_id, framework, mut stream) = rig.subscribe().await;
    let event = b"{\"type\": \"FROM_THE_FUTURE\", \"x\": [NaN, \"\xff\"]}";
    rig.inject(&framework, event);
    while next_record(&mut stream).await != event[..] {}
    while next_record(&mut stream).await != r#"{"type":"HEARTBEAT"}"# {}

    for call in [r#""MESSAGE", "x": 1e0"#, r#""SUPPRESS" , "new": {}"#] {
        let call = format!(r#"{{"framework_id": {{"value": "{framework}"}}, "type": {call}}}"#);
        let response = rig.post(&[("mesos-stream-id", &stream_id)], call.clone()).await.unwrap();
        assert_eq!(
            (response.status(), rig.master.inner.lock().last_call.clone()),
            (StatusCode::ACCEPTED, call.into())
        );
    }
}

/// Reads an answer that has no body, and returns its first line.
async fn status_line(connection: &mut BufReader<TcpStream>) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(timeout(PATIENCE, connection.read_line(&mut head)).await.unwrap().unwrap(), 0, "closed");
    }
    head.lines().next().unwrap().into()
}

#[tokio::test]
async fn pipelined_calls_all_arrive_in_any_framing() {
    let rig = Rig::new("");
    let (stream_id, framework, _stream) = rig.subscribe().await;
    let head = format!(
        "POST /api/v1/scheduler HTTP/1.1\r\nContent-Type: application/json\r\nMesos-Stream-Id: {stream_id}\r\n"
    );
    let call =
        |data: &str| format!(r#"{{"framework_id":{{"value":"{framework}"}},"type":"MESSAGE","x":"{data}"}}"#);
    let plain = |body: &str| format!("{head}Content-Length: {}\r\n\r\n{body}", body.len());
    let first = call("first");
    let last = call("last");
    let large = call(&"x".repeat(100_000));
    let chunked =
        format!("{head}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{first}\r\n0\r\n\r\n", first.len());

    for (middle, pause) in [(plain(&first), 20), (chunked, 0), (plain(&large), 0)] {
        let mut connection = BufReader::new(TcpStream::connect(rig.gate.listen).await.unwrap());
        let (early, late) = middle.split_at(middle.len() - 9);
        connection.write_all((plain(&first) + early).as_bytes()).await.unwrap();
        sleep(Duration::from_millis(pause)).await;
        connection.write_all((late.to_owned() + &plain(&last)).as_bytes()).await.unwrap();
        for _ in 0..3 {
            assert_eq!(status_line(&mut connection).await, "HTTP/1.1 202 Accepted");
        }
        assert_eq!(std::mem::take(&mut rig.master.inner.lock().last_call), last);
    }
}

#[tokio::test]
async fn a_call_arrives_although_its_client_hangs_up_at_once() {
    let rig = Rig::new("");
    let (stream_id, framework, _stream) = rig.subscribe().await;
    let call = format!(r#"{{"framework_id":{{"value":"{framework}"}},"type":"SUPPRESS"}}"#);
    let head = format!(
        "POST /api/v1/scheduler HTTP/1.1\r\nContent-Type: application/json\r\nMesos-Stream-Id: {stream_id}\r\n"
    );
    // Blocking, so that the close is there before the gate reads a byte.
    let request = format!("{head}Content-Length: {}\r\n\r\n{call}", call.len());
    std::io::Write::write_all(
        &mut std::net::TcpStream::connect(rig.gate.listen).unwrap(),
        request.as_bytes(),
    )
    .unwrap();
    eventually(|| rig.master.inner.lock().last_call == call).await;
}

#[tokio::test]
async fn a_head_past_the_limit_is_refused() {
    let rig = Rig::new("");
    let response = rig.post(&[("x-long", &"x".repeat(40 << 10))], SUBSCRIBE).await;
    assert!(response.is_none_or(|response| response.status() == StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE));
    assert!(rig.master.inspect(|cluster| cluster.frameworks.is_empty()));
    assert_eq!(rig.post(&[("x-long", &"x".repeat(16 << 10))], SUBSCRIBE).await.unwrap().status(), 200);
}

#[tokio::test]
async fn hoarded_offers_come_back() {
    let rig = Rig::new("[defaults]\ncontended_hold = '200ms'");
    let _hoarder =
        rig.run(Job { otherwise: Otherwise::Hoard, ..Job::greedy("hoarder", 1.0, 64.0).wanting(4) });
    eventually(|| rig.cpus("hoarder") == 4.0).await;
    let _victim = rig.run(Job::greedy("victim", 4.0, 64.0));
    eventually(|| rig.cpus("victim") == 20.0).await;
    assert_eq!(rig.cpus("hoarder"), 4.0);
}

#[tokio::test]
async fn a_raised_cap_applies_past_a_long_filter_and_a_lowered_one_kills_nothing() {
    let cap = |cpus| format!("[defaults]\nlimits = {{ cpus = {cpus} }}");
    let rig = Rig::new(&cap(2));
    let _job = rig.run(Job { refuse: Duration::from_secs(3600), ..Job::greedy("job", 1.0, 64.0) });
    eventually(|| rig.cpus("job") == 2.0).await;
    rig.gate.reload(setup(&rig.master, rig.folder.path(), "127.0.0.1:0", &cap(20)));
    eventually(|| rig.cpus("job") == 20.0).await;
    rig.gate.reload(setup(&rig.master, rig.folder.path(), "127.0.0.1:0", &cap(1)));
    let _other = rig.run(Job::greedy("other", 1.0, 64.0));
    eventually(|| rig.cpus("other") == 1.0).await;
    assert_eq!(rig.cpus("job"), 20.0);
}

#[tokio::test]
async fn a_restart_kills_no_task_and_only_a_framework_that_stays_away_is_removed() {
    let config = "return_grace = '3s'\n[defaults]\nlimits = { cpus = 5 }";
    let rig = Rig::new(config);
    let staying = rig.run(Job::greedy("staying", 1.0, 64.0));
    let vanishing = rig.subscribe().await;
    eventually(|| rig.cpus("staying") == 5.0).await;
    let rig = rig.restart(config).await;
    let is_known = || rig.master.inspect(|cluster| cluster.frameworks.contains_key(&vanishing.1));
    assert!(is_known());
    let late_call = format!(r#"{{"type":"REVIVE","framework_id":{{"value":"{}"}}}}"#, vanishing.1);
    assert!(rig.post(&[("mesos-stream-id", &vanishing.0)], late_call).await.is_none());

    eventually(|| !is_known()).await;
    assert_eq!((rig.cpus("staying"), staying.job(|job| job.launched)), (5.0, 5));
}

#[tokio::test]
async fn a_framework_that_leaves_is_removed_by_its_own_timeout() {
    let rig = Rig::new("");
    let job = rig.run(Job::greedy("job", 1.0, 64.0));
    eventually(|| rig.cpus("job") == 24.0).await;
    drop(job);
    eventually(|| rig.master.inspect(|cluster| cluster.frameworks.is_empty())).await;
}

#[tokio::test]
async fn a_framework_that_falls_far_behind_misses_nothing_while_others_are_served() {
    let rig = Rig::new("[defaults]\ncontended_hold = '200ms'");
    let (_, slow, mut stream) = rig.subscribe().await;
    let event = format!(r#"{{"type":"MESSAGE","data":"{}"}}"#, "~".repeat(1 << 20));
    let _job = rig.run(Job::greedy("job", 1.0, 64.0));
    eventually(|| rig.cpus("job") == 24.0).await;
    (0..160).for_each(|_| rig.inject(&slow, event.as_bytes()));
    sleep(Duration::from_secs(1)).await;
    let _other = rig.subscribe().await;
    let mut unread = 160 << 20;
    while unread > 0 {
        let piece = stream.frame().await.unwrap().unwrap().into_data().unwrap();
        unread -= piece.iter().filter(|byte| **byte == b'~').count();
    }
    assert!(rig.master.inspect(|cluster| cluster.frameworks[&slow].is_connected));
}

#[tokio::test]
async fn a_call_that_cannot_be_read_never_reaches_the_master() {
    let rig = Rig::new("");
    let (stream_id, ..) = &rig.subscribe().await;
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut std::io::Read::take(std::io::repeat(b' '), 65 << 20), &mut bomb).unwrap();
    let accept = |operations: &[&str]| {
        format!(r#"{{"type":"ACCEPT","accept":{{"operations":[{}]}}}}"#, operations.join(",")).into_bytes()
    };
    let task = r#"{"task_id":{"value":"t"},"agent_id":{"value":"a"}}"#;
    let launch = format!(r#"{{"type":"LAUNCH","launch":{{"task_infos":[{}]}}}}"#, [task; 12_501].join(","));
    let reserve = r#"{"type":"RESERVE","reserve":{"resources":[{"scalar":{}}]}}"#;
    let dense =
        format!(r#"{{"type":"RESERVE","reserve":{{"resources":[{}]}}}}"#, vec!["{}"; 1_000_000].join(","));
    for (encoding, body, status, cause) in [
        ("identity", accept(&["{}"; 25_001]), 400, "more than 25000 operations"),
        ("identity", accept(&[&launch, &launch]), 400, "more than 25000 tasks"),
        ("identity", accept(&[reserve; 1001]), 400, "more than 1000 resources to reserve"),
        ("identity", accept(&[&dense]), 400, "more than 1000000 entries"),
        ("identity", br#"{"type":"ACCEPT","accept":7}"#.to_vec(), 400, "field 'accept' has the wrong type"),
        ("gzip", b"{}".to_vec(), 400, "not valid gzip"),
        ("gzip", bomb.finish().unwrap(), 413, "over the limit of 64 MiB"),
    ] {
        let response = rig
            .post(&[("mesos-stream-id", stream_id), ("content-encoding", encoding)], body.clone())
            .await
            .unwrap();
        assert_eq!(response.status(), status);
        assert!(String::from_utf8_lossy(&response.collect().await.unwrap().to_bytes()).contains(cause));
        assert_ne!(rig.master.inner.lock().last_call, body);
    }
}
