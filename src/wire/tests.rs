#![allow(clippy::indexing_slicing)]

use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;
use prost::Message as _;

use super::call::Kind;
use super::event::Event;
use super::schema::pb;
use super::*;
use crate::fuzz::records_for;
use crate::model::{Action, Cut, Name, OfferResponse, Quantities, Request, Resource, Rewrite, Scalar, View};
use crate::util::seeded;

fn answer(encoding: Encoding, body: &[u8]) -> OfferResponse {
    match call::read(encoding, body).unwrap().kind {
        Kind::Request(Request::Respond(answer)) => answer,
        other => panic!("{other:?}"),
    }
}

fn launched(answer: &OfferResponse) -> Quantities {
    let tasks = answer.operations.iter().flat_map(|operation| operation.action.tasks());
    Resource::sum(tasks.flat_map(|task| &task.resources))
}

fn accept(operations: &str) -> String {
    format!(r#"{{"type":"ACCEPT","accept":{{"offer_ids":{{"value":"o"}},"operations":{operations}}}}}"#)
}

fn launch(resources: &str) -> String {
    let task = format!(r#"{{"task_id":{{"value":"t"}},"agent_id":{{"value":"a"}},"resources":{resources}}}"#);
    format!(r#"{{"type":"LAUNCH","launch":{{"taskInfos":[],"task_infos":[{task}]}}}}"#)
}

#[test]
fn every_json_spelling_that_the_master_takes_is_counted() {
    for resources in [
        r#"[{"name":"cpus","scalar":{"value":2}}]"#,
        r#"{"name":"cpus","scalar":{"value":"2"}}"#,
        r#"[null,[[{"name":"cp\u0075s","scalar":{"value":02.0}}]]]"#,
        r#"[{"name":"cpus","scalar":{"value":0},"sc\u0061lar":{"value":20e-1}}]"#,
        r#"[],"resources":[{"name":"cpus","scalar":{"value":1}},{"name":"cpus","scalar":{"value":1}}]"#,
    ] {
        let answer = answer(Encoding::Json, accept(&launch(resources)).as_bytes());
        assert_eq!(launched(&answer), [("cpus", 2.0)].into(), "{resources}");
    }
}

#[test]
fn both_reservation_formats_read_alike() {
    let read = |reservation: &str| {
        let body = accept(&launch(&format!(r#"{{"name":"cpus","scalar":{{"value":1}},{reservation}}}"#)));
        answer(Encoding::Json, body.as_bytes()).operations[0].action.tasks()[0].resources.clone()
    };
    let old = read(r#""role":"web","reservation":{"labels":{"labels":[{"key":"b"},{"key":"a"}]}}"#);
    let new = read(
        r#""reservations":[{"type":"DYNAMIC","role":"web","labels":{"labels":[{"key":"a"},{"key":"b"}]}}]"#,
    );
    assert!(old == new && old[0].is_earmarked());
    assert_eq!(read(r#""role":"web""#), read(r#""reservations":[{"type":"STATIC","role":"web"}]"#));
}

fn delimited(number: u8, payload: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, payload.len() as u8], payload].concat()
}

#[test]
fn protobuf_is_read_as_the_masters_parser_reads_it() {
    let id = |value: &str| Some(call::id(&value));
    let cpus = pb::Resource {
        name: Some("cpus".into()),
        scalar: Some(pb::Scalar { value: Some(2.0) }),
        ..Default::default()
    };
    let task =
        pb::TaskInfo { task_id: id("t"), agent_id: id("a"), resources: vec![cpus], ..Default::default() };
    let launch = delimited(2, &pb::Launch { task_infos: vec![task] }.encode_to_vec());
    // An unknown enum value leaves LAUNCH in place, two payloads merge, and a wrong wire type is an unknown field.
    let operation = [&[0x08, 1, 0x08, 99][..], &launch, &launch, &[0x10, 7]].concat();
    let body = [&[0x10, 3, 0x10, 99][..], &delimited(4, &delimited(2, &operation))].concat();
    assert_eq!(launched(&answer(Encoding::Protobuf, &body)), [("cpus", 4.0)].into());
}

#[test]
fn an_unknown_operation_is_told_from_a_harmless_one() {
    let body = accept(r#"[{"type":"launch"},{"type":"SHRINK_VOLUME"}]"#);
    let actions: Vec<Action> =
        answer(Encoding::Json, body.as_bytes()).operations.into_iter().map(|o| o.action).collect();
    assert!(matches!(actions[..], [Action::Unknown, Action::Neutral]));
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let read = |body: &str| call::read(Encoding::Json, body.as_bytes()).unwrap_err();
    assert_eq!(read(&format!(r#"{{"x":{}"#, "[".repeat(100_000))), Error::TooDeep);
    assert_eq!(read(r#"{"type":"ACCEPT"} x"#), Error::Json(18));
    assert_eq!(read(r#"{"type":3}"#), Error::WrongType("type"));
    assert_eq!(
        read(&accept(&launch(r#"{"name":"cpus","scalar":{"value":true}}"#))),
        Error::WrongType("value")
    );
    assert_eq!(call::read(Encoding::Protobuf, &[0x22, 9, 1]).unwrap_err(), Error::Protobuf);
}

#[test]
fn a_rewrite_keeps_every_other_byte() {
    let task =
        |id: &str| format!(r#"{{"task_id":{{"value":"{id}"}},"agent_id":{{"value":"a"}},"x":[1e0, "é"]}}"#);
    let call = |tasks: &str, filters: &str| {
        let operations = format!(r#"[{{"type":"LAUNCH","launch":{{"task_infos":[{tasks}],"new":1}}}}]"#);
        format!(
            r#"{{"z":null,"type":"ACCEPT","accept":{{"operations":{operations},"filters":{{"y":2{filters}}}}}}}"#
        )
    };
    let changes = Rewrite {
        refuse: Some(Duration::from_secs(3)),
        cuts: vec![Cut { operation: 0, task: Some(0) }],
        offers: None,
    };
    let rewritten =
        call::rewrite(Encoding::Json, call(&[task("a"), task("b")].join(","), "").as_bytes(), &changes)
            .unwrap();
    assert_eq!(String::from_utf8(rewritten).unwrap(), call(&task("b"), r#","refuse_seconds":3.0"#));
}

fn views(encoding: Encoding, record: Vec<u8>) -> Vec<View> {
    let Event::Offers(offers) = event::read(encoding, &record.into()).unwrap() else { panic!() };
    offers.iter().map(View::whole).collect()
}

#[test]
fn a_trimmed_offer_keeps_order_ports_odd_attributes_and_unknown_fields() {
    let event = |cpus: &str, gpus: &str| {
        let head =
            br#"{"offers":{"offers":[{"id":{"value":"o"},"agent_id":{"value":"a"},"attributes":[{"name":""#;
        let attribute = r#"","scalar":{"value":NaN}}],"resources":[{"name":"ports","ranges":{"range":[]}},"#;
        let rest = format!(
            r#"{gpus}{{"name":"cpus","scalar":{{"value":{cpus}}},"new":7}}],"url":{{}}}}]}},"type":"OFFERS","x":0}}"#
        );
        [&head[..], b"\xff\xfe", attribute.as_bytes(), rest.as_bytes()].concat()
    };
    let original = event("8.0", r#"{"name":"gpus","scalar":{"value":1.0}},"#);
    let mut views = views(Encoding::Json, original.clone());
    assert_eq!(records_for(Encoding::Json, &views), [original]);
    views[0] = View::new(views[0].offer.clone(), [Scalar::ZERO, Scalar::from_f64(2.5)]);
    let trimmed = records_for(Encoding::Json, &views);
    assert_eq!(String::from_utf8_lossy(&trimmed[0]), String::from_utf8_lossy(&event("2.5", "")));
}

#[test]
fn any_entries_can_be_left_out_of_a_json_offer_and_amounts_keep_their_thousandths() {
    let entry =
        |name: &str, value: f64| serde_json::json!({"name": name, "scalar": {"value": value}, "role": "web"});
    let event = |resources: Vec<serde_json::Value>| {
        let offer =
            serde_json::json!({"id": {"value": "o"}, "agent_id": {"value": "a"}, "resources": resources});
        serde_json::json!({"type": "OFFERS", "offers": {"offers": [offer, offer], "new": 1}})
    };
    let shown = [("cpus", 0.005), ("mem", 100.0), ("fpga", 7.25)];
    let original = event(shown.iter().map(|(name, _)| entry(name, 128.0)).collect());
    for (kept, text) in
        (0..8).flat_map(|kept| [(kept, format!("{original}")), (kept, format!("{original:#}"))])
    {
        let amounts = [0, 1, 2].map(|index| if kept & 1 << index == 0 { 0.0 } else { shown[index].1 });
        let trim = |view: View| View::new(view.offer, amounts.map(Scalar::from_f64));
        let views: Vec<View> = views(Encoding::Json, text.into()).into_iter().map(trim).collect();
        let left = shown.iter().filter(|(_, amount)| amounts.contains(amount));
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&records_for(Encoding::Json, &views)[0]).unwrap(),
            event(left.map(|(name, amount)| entry(name, *amount)).collect())
        );
    }
}

#[test]
fn offers_read_as_the_resources_of_calls_and_the_hosts_of_snapshots_do() {
    let offer = r#"{"id":{"value":"o"},"agent_id":{"value":"a"},"hostname":"n\u00e9","attributes":[
        {"name":"rack","text":{"value":"r\"1"}},{"name":"age","scalar":{"value":2.0}},{"name":"ids","ranges":{}}],
        "allocation_info":{"role":"web"},"resources":[
        {"name":"cpus","scalar":{"value":1.5},"role":"*"},
        {"name":"cpus","scalar":{"value":2.0},"revocable":{}},
        {"name":"mem","scalar":{"value":3.0},"role":"web","reservation":{"principal":"ana"}},
        {"name":"disk","scalar":{"value":4.0},"disk":{"source":{"type":"MOUNT"}}},
        {"name":"disk","scalar":{"value":5.0},"reservations":[{"type":"STATIC","role":"web"}],"disk":{"persistence":{"id":"v"}}}]}"#;
    let read = &views(Encoding::Json, format!(r#"{{"offers":{{"offers":[{offer}]}}}}"#).into())[0].offer;
    let message = Message::parse(Encoding::Json, offer.as_bytes()).unwrap();
    assert_eq!(*read.resources, message.resources(schema::offer::RESOURCES).unwrap());
    assert_eq!(
        read.host,
        parts::read_host(&message, schema::offer::HOSTNAME, schema::offer::ATTRIBUTES).unwrap()
    );
    let attributes: Vec<String> =
        read.host.attributes().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(
        (read.host.name(), attributes.join(" "), &read.role),
        ("né".into(), "rack=r\"1 age=2 ids=".into(), &Some("web".into()))
    );
}

#[test]
fn merged_offers_stay_under_the_record_limit_of_clients() {
    let host = "h".repeat(300_000);
    let record = format!(
        r#"{{"type":"OFFERS","offers":{{"offers":[{{"id":{{"value":"o"}},"agent_id":{{"value":"a"}},"hostname":"{host}"}}]}}}}"#
    );
    let all: Vec<View> = (0..20).flat_map(|_| views(Encoding::Json, record.clone().into())).collect();
    let records = records_for(Encoding::Json, &all);
    assert!(records.iter().all(|record| record.len() < 4 << 20));
    assert_eq!(records.iter().map(|record| views(Encoding::Json, record.to_vec()).len()).sum::<usize>(), 20);
}

#[test]
fn recordio_refuses_a_bad_or_huge_length_at_once() {
    for (stream, error) in
        [("x\n", recordio::Error::BadLength), ("999999999999\n", recordio::Error::TooLarge(999_999_999_999))]
    {
        let mut decoder = recordio::Decoder::default();
        decoder.push(stream.as_bytes());
        assert_eq!(decoder.next_record(), Err(error));
    }
}

fn json_value() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Into::into),
        any::<i64>().prop_map(Into::into),
        any::<String>().prop_map(Into::into)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Into::into),
            prop::collection::btree_map(any::<String>(), inner, 0..4).prop_map(|map| serde_json::json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded::config(256))]

    #[test]
    fn records_survive_any_chunking(records in prop::collection::vec(any::<Vec<u8>>(), 0..6), size in 1..40usize) {
        let stream: Vec<u8> = records.iter().flat_map(|record| recordio::frame(record)).collect();
        let mut decoder = recordio::Decoder::default();
        let mut found = Vec::new();
        for chunk in stream.chunks(size) {
            decoder.push(chunk);
            found.extend(std::iter::from_fn(|| decoder.next_record().unwrap()));
        }
        prop_assert_eq!(found, records);
    }

    #[test]
    fn json_edits_agree_with_serde(other in json_value(), name in any::<String>(), new in any::<String>(), pretty: bool) {
        let object = serde_json::json!({"other": other, "name": name});
        let text = if pretty { format!("{object:#}") } else { object.to_string() };
        let message = Message::parse(Encoding::Json, text.as_bytes()).unwrap();
        prop_assert_eq!(message.string(schema::resource::NAME).unwrap(), Some(name));
        let edited = message.with([(schema::resource::NAME, Value::text(&new))]);
        prop_assert_eq!(serde_json::from_slice::<serde_json::Value>(&edited).unwrap(), serde_json::json!({"other": other, "name": new}));
        prop_assert!(event::rescind(Encoding::Json, &new.as_str().into()).is_ascii());
    }

    #[test]
    fn protobuf_trimming_agrees_with_prost(amounts in prop::collection::vec((1..100_000u64, 0..=100u64), 1..5), unknown: Vec<u8>) {
        let build = |amounts: Vec<Scalar>| {
            let resource = |amount: &Scalar| pb::Resource {
                name: Some(Name::Cpus.as_str().into()),
                scalar: Some(pb::Scalar { value: Some(amount.to_f64()) }),
                ..Default::default()
            };
            let resources = amounts.iter().filter(|amount| !amount.is_zero()).map(resource).collect();
            let offer = pb::Offer { id: Some(call::id(&"o")), agent_id: Some(call::id(&"a")), resources, ..Default::default() };
            let offers = Some(pb::Offers { offers: vec![offer] });
            let event = pb::Event { r#type: Some(pb::event::Type::Offers.into()), offers, ..Default::default() };
            [event.encode_to_vec(), delimited(15, &unknown)].concat()
        };
        let shown: Vec<Scalar> = amounts.iter().map(|(all, percent)| Scalar::from_thousandths(all * percent / 100)).collect();
        let mut views = views(Encoding::Protobuf, build(amounts.iter().map(|(all, _)| Scalar::from_thousandths(*all)).collect()));
        views[0] = View::new(views[0].offer.clone(), shown.clone());
        prop_assert_eq!(records_for(Encoding::Protobuf, &views), [Bytes::from(build(shown))]);
    }

    #[test]
    fn damaged_calls_are_refused_or_read_but_never_panic(edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let mut body = accept(&launch(r#"[{"name":"cpus","scalar":{"value":2}}]"#)).into_bytes();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut body) = byte);
        crate::fuzz::check_call(Encoding::Json, &body);
        crate::fuzz::check_call(Encoding::Protobuf, &body);
    }
}
