use proptest::prelude::*;

use super::*;
use crate::seeded;

const HEAD: &str = "POST /api/v1/scheduler HTTP/1.1\r\nHost: gate\r\ncontent-type: application/json\r\nMesos-Stream-Id: s\r\n";

fn is_unusual(request: &str) -> bool {
    Request::read(request.as_bytes()) == Request::Unusual
}

#[test]
fn the_master_gets_the_headers_that_the_gate_went_by_and_its_own_framing() {
    let request = format!(
        "{HEAD}Authorization: old\r\nX-Trace:  1 \r\nAUTHORIZATION: new\r\nConnection: Keep-Alive\r\nContent-Length: 02\r\n\r\n{{}}"
    );
    let pipelined = format!("{request}POST");
    let Request::Plain(post, size) = Request::read(pipelined.as_bytes()) else { panic!() };
    assert_eq!((&*post.body, size), (b"{}".as_slice(), request.len()));
    let mut head = Vec::new();
    post.write_head("master:5050", &mut head);
    assert_eq!(
        String::from_utf8(head).unwrap(),
        "POST /api/v1/scheduler HTTP/1.1\r\nHost: master:5050\r\nContent-Type: application/json\r\n\
         Mesos-Stream-Id: s\r\nAuthorization: new\r\nX-Trace: 1\r\nContent-Length: 2\r\n\r\n"
    );
    for end in 0..request.len() {
        let read = Request::read(&request.as_bytes()[..end]);
        assert!(matches!(read, Request::Partial(lacking @ 1..) if end + lacking <= request.len()), "{end}");
    }
}

#[test]
fn whatever_could_be_taken_in_two_ways_is_left_to_hyper() {
    for header in [
        "Content-Length: 2",
        "Transfer-Encoding: chunked",
        "Content-Encoding: gzip",
        "Expect: 100-continue",
        "Connection: close",
        "Upgrade: h2c",
        "Libprocess-From: s@1.2.3.4:5",
        "User-Agent: x libprocess/s@1.2.3.4:5",
        "Content-Type: application/json; charset=utf-8",
        "Spaced : 1",
        "Folded: 1\r\n 2",
    ] {
        assert!(is_unusual(&format!("{HEAD}Content-Length: 2\r\n{header}\r\n\r\n{{}}")), "{header}");
    }
    for length in ["", "+2", "2, 2", "0x2", "65537", "99999999999999999999999"] {
        assert!(is_unusual(&format!("{HEAD}Content-Length: {length}\r\n\r\n{{}}")), "{length}");
    }
    for (usual, other) in
        [("POST", "PUT"), ("1.1", "1.0"), ("scheduler", "scheduler?x"), ("Content-Length", "X")]
    {
        assert!(is_unusual(&format!("{HEAD}Content-Length: 0\r\n\r\n").replace(usual, other)), "{other}");
    }
    assert!(is_unusual(&format!("{HEAD}Endless: {}", "x".repeat(LARGEST_HEAD))));
}

/// What the framework gets of an answer that arrives `step` bytes at a time, and whether the connection is kept.
fn relay(answer: &[u8], step: usize) -> Result<Option<(String, bool)>, BadResponse> {
    let (mut buffer, mut read) = (Vec::new(), None);
    for piece in answer.chunks(step) {
        buffer.extend_from_slice(piece);
        let mut unread = buffer.as_slice();
        if read.is_none() {
            read = Response::read_head(&mut unread)?;
        }
        if let Some((response, framing)) = &mut read {
            framing.read(&mut unread, |piece| response.body.extend_from_slice(piece))?;
        }
        buffer = unread.to_vec();
    }
    Ok(read.and_then(|(response, mut framing)| {
        framing.close().then(|| (String::from_utf8(response.into_bytes()).unwrap(), framing.is_reusable()))
    }))
}

#[test]
fn an_answer_loses_only_what_points_past_the_gate() {
    let expected = "HTTP/1.1 400 Bad Request\r\nDate: now\r\nContent-Length: 3\r\n\r\nwhy";
    for (rest, is_kept) in [
        ("Content-Length: 3\r\nLocation: //master\r\n\r\nwhy", true),
        ("Connection: close\r\nContent-Length: 3\r\n\r\nwhy", false),
        (
            "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\nw\r\n2\r\nhy\r\n0\r\nT: 1\r\n\r\n",
            true,
        ),
        ("\r\nwhy", false),
    ] {
        for step in [1, 7, 1000] {
            let answer = format!("HTTP/1.1 400 Bad Request\r\nDate: now\r\n{rest}");
            assert_eq!(relay(answer.as_bytes(), step), Ok(Some((expected.into(), is_kept))), "{rest}");
        }
    }
}

#[test]
fn a_broken_answer_is_never_taken_for_a_whole_one() {
    let relay = |rest: &str| relay(format!("HTTP/1.1 200 OK\r\n{rest}").as_bytes(), 5);
    let chunked = |chunks: &str| relay(&format!("Transfer-Encoding: chunked\r\n\r\n{chunks}"));
    for short in
        [relay("Date: n"), relay("Content-Length: 3\r\n\r\nwh"), chunked("1\r\nw\r\n"), chunked("0\r\n")]
    {
        assert_eq!(short, Ok(None));
    }
    for bad in [
        relay("Content-Length: -1\r\n\r\n"),
        chunked("1\r\nwhy\r\n"),
        chunked("\r\n"),
        chunked(&"1".repeat(20_000)),
    ] {
        assert_eq!(bad, Err(BadResponse));
    }
}

proptest! {
    #![proptest_config(seeded::config(256))]

    #[test]
    fn chunks_survive_any_cutting(chunks in prop::collection::vec("[\r\n0-9a-z]{1,40}", 0..6), step in 1..50usize) {
        let framed: String = chunks.iter().map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).collect();
        let answer = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{framed}0\r\n\r\n");
        let body = chunks.concat();
        let expected = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        prop_assert_eq!(relay(answer.as_bytes(), step), Ok(Some((expected, true))));
    }
}
