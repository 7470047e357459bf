//! What must hold for any input to our parsers. The fuzzer and the property tests both call this.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::model::{Answer, Cut, Request, Rewrite, View};
use crate::policy;
use crate::wire::call::{self, Call, Kind};
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, legacy, libprocess, recordio, snapshot};

fn answer_in(encoding: Encoding, body: &[u8]) -> Option<Answer> {
    let Ok(Call { kind: Kind::Request(Request::Answer(answer)), .. }) = call::read(encoding, body) else {
        return None;
    };
    Some(answer)
}

/// A call that can be read can be rewritten, and then says what the rewrite meant it to.
pub(crate) fn check_call(encoding: Encoding, body: &[u8]) {
    if let Ok(Call { kind: Kind::Subscribe(_), .. }) = call::read(encoding, body) {
        let raised =
            call::with_failover_timeout(encoding, body, 60.0).and_then(|body| call::read(encoding, &body));
        assert!(
            matches!(raised, Ok(Call { kind: Kind::Subscribe(read), .. }) if read.info.failover_timeout == 60.0)
        );
    }
    let Some(before) = answer_in(encoding, body) else { return };
    let (offers, refuse) = (vec!["other".into()], Duration::from_secs(3));
    let cuts: Vec<Cut> = before.operations.iter().take(1).map(|_| Cut { operation: 0, task: None }).collect();
    let left = before.operations.len() - cuts.len();
    let rewritten =
        call::rewrite(encoding, body, &Rewrite { offers: Some(offers.clone()), refuse: Some(refuse), cuts });
    let after = rewritten.ok().and_then(|body| answer_in(encoding, &body));
    assert_eq!(
        after.map(|after| (after.offers, after.refuse, after.operations.len())),
        Some((offers, refuse, left))
    );
}

/// Offers that can be read can be trimmed, and then hold just what was meant to be shown.
pub(crate) fn check_event(encoding: Encoding, record: &[u8]) {
    let Ok(Event::Offers(offers)) = event::read(encoding, &Bytes::copy_from_slice(record)) else { return };
    let halve =
        |view: View| View { amounts: view.amounts.iter().map(|amount| amount.split(2)).collect(), ..view };
    let views: Vec<View> = offers.into_iter().map(|offer| halve(View::whole(Arc::new(offer)))).collect();
    let records = event::offers(encoding, &views).unwrap_or_default();
    let shown = records.iter().flat_map(|record| match event::read(encoding, record) {
        Ok(Event::Offers(offers)) => offers,
        _ => Vec::new(),
    });
    assert!(shown.map(|offer| View::whole(offer.into()).quantities()).eq(views.iter().map(View::quantities)));
}

/// Whatever a driver sends can be translated or refused, and what the gate writes it can read.
fn check_driver(input: &[u8]) {
    let (mut decoder, pid) =
        (libprocess::Decoder::default(), libprocess::Pid::master(([127, 0, 0, 1], 1).into()));
    let mut bodies = vec![Bytes::copy_from_slice(input)];
    for chunk in input.chunks(61) {
        decoder.buffer.extend_from_slice(chunk);
        bodies.extend(std::iter::from_fn(|| decoder.next_letter().ok()?).map(|(_, letter)| letter.body));
    }
    for body in bodies {
        if let Ok((call, _)) = legacy::to_v1(&body) {
            check_call(Encoding::Protobuf, &call);
            _ = legacy::subscribe(&call, Some(&"id".into()), Some("principal"), &[].into());
        }
        _ = (legacy::authenticating(&body), legacy::response_in(&body));
        for letter in legacy::from_v1(&body, &"id".into(), &pid).unwrap_or_default() {
            let mut decoder = libprocess::Decoder::default();
            decoder.buffer.extend(letter.encode(&pid, &pid));
            assert_eq!(decoder.next_letter(), Ok(Some((pid.clone(), letter))));
        }
    }
}

/// Runs the fuzz target called `name`.
pub fn run(name: &str, input: &[u8]) {
    match name {
        "json" | "protobuf" => {
            let encoding = if name == "json" { Encoding::Json } else { Encoding::Protobuf };
            check_call(encoding, input);
            check_event(encoding, input);
            _ = snapshot::read(input);
        }
        "recordio" => {
            let mut decoder = recordio::Decoder::default();
            for chunk in input.chunks(7) {
                decoder.push(chunk);
                while let Ok(Some(_)) = decoder.next_record() {}
            }
        }
        "driver" => check_driver(input),
        "config" => {
            _ = policy::read(Path::new("fuzz.toml"), input, None).map_err(|report| report.to_string())
        }
        _ => unreachable!("no fuzz target is called {name}"),
    }
}
