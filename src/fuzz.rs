//! What must hold for any input to our parsers. The fuzzer and the property tests both call this.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::config;
use crate::model::{Cut, FrameworkId, Offer, OfferResponse, Request, Rewrite, View};
use crate::wire::call::{self, Call, Kind};
use crate::wire::event::{self, Event};
use crate::wire::libprocess::Pid;
use crate::wire::{Encoding, offers, recordio, snapshot, v0};

fn answer_in(encoding: Encoding, body: &[u8]) -> Option<OfferResponse> {
    let Ok(Call { kind: Kind::Request(Request::Respond(answer)), .. }) = call::read(encoding, body) else {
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
    let offers = vec!["other".into()];
    let refuse = Duration::from_secs(3);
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

pub(crate) fn records_for(encoding: Encoding, views: &[View]) -> Vec<Bytes> {
    let mut decoder = recordio::Decoder::default();
    offers::frames(encoding, views).iter().for_each(|frame| decoder.push(frame));
    std::iter::from_fn(|| decoder.next_record().ok()?).collect()
}

/// Offers that can be read can be trimmed, and then hold just what was meant to be shown.
pub(crate) fn check_event(encoding: Encoding, record: &[u8]) {
    let Ok(Event::Offers(offers)) = event::read(encoding, &Bytes::copy_from_slice(record)) else { return };
    let halve = |offer: &Arc<Offer>| {
        View::new(offer.clone(), offer.resources.iter().map(|entry| entry.amount.split(2)))
    };
    let views: Vec<View> = offers.iter().map(halve).collect();
    let records = records_for(encoding, &views);
    let shown = records.iter().flat_map(|record| match event::read(encoding, record) {
        Ok(Event::Offers(offers)) => offers,
        _ => Vec::new(),
    });
    assert!(
        shown.map(|offer| offer.resources.total().clone()).eq(views.iter().map(View::quantities).cloned())
    );
}

/// A driver's message is translated or refused.
pub(crate) fn check_driver(input: &[u8]) {
    let framework = "id".into();
    let pid = Pid::master(([127, 0, 0, 1], 1).into());
    let body = Bytes::copy_from_slice(input);
    if let Ok((call, _)) = v0::to_v1(&body) {
        check_call(Encoding::Protobuf, &call);
        check_identity(&call, &framework);
    }
    _ = (v0::authenticating(&body), v0::response_in(&body));
    _ = (v0::registered(&body, false), event::error_in(Encoding::Protobuf, &body));
    _ = v0::from_v1(&body, &framework, &pid);
}

/// Nothing in a driver's SUBSCRIBE outweighs the id and the principal that the gate gives it.
fn check_identity(body: &[u8], framework: &FrameworkId) {
    let Ok(Call { kind: Kind::Subscribe(_), .. }) = call::read(Encoding::Protobuf, body) else { return };
    let subscribe = v0::subscribe(body, Some(framework), Some("ana"), &[].into());
    for made in [subscribe, v0::update(body, framework, Some("ana"))] {
        let info = match made.and_then(|body| call::read(Encoding::Protobuf, &body)).map(|call| call.kind) {
            Ok(Kind::Subscribe(read) | Kind::Request(Request::Update(read))) => Some(read.info),
            _ => None,
        };
        assert_eq!(
            info.map(|info| (info.id, info.principal)),
            Some((Some(framework.clone()), Some("ana".into())))
        );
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
            _ = config::read(Path::new("fuzz.toml"), input, None).map_err(|report| report.to_string())
        }
        _ => unreachable!("no fuzz target is called {name}"),
    }
}
