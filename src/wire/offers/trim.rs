//! Writes OFFERS events with the amounts that are to be shown. All other bytes are the master's.

use bytes::Bytes;

use crate::model::{Envelope, Scalar, View};
use crate::wire::protobuf::{DELIMITED, tag, write_varint};
use crate::wire::schema::{Field, event, offers};
use crate::wire::{Encoding, recordio};

/// mesos-go reads no record over 4 MiB, so offers from several events are not merged past this.
const MERGED_RECORD_LIMIT: usize = 2 << 20;
/// More than a tag and a length take, or an amount grows by when it is trimmed.
const SLACK: usize = 16;

/// The events for `views` in RecordIO, none of them empty. An event shown in full and in its order keeps its bytes.
pub(crate) fn frames(encoding: Encoding, mut views: &[View]) -> Vec<Bytes> {
    let mut frames = Vec::new();
    while let Some(envelope) = views.first().and_then(|view| view.offer.origin.envelope()) {
        let is_untouched = |view: &View| {
            view.offer.origin.envelope().is_some_and(|own| std::ptr::eq(own, envelope)) && !view.is_trimmed()
        };
        let is_in_order = views.is_sorted_by_key(|view| view.offer.origin.span.start);
        if views.len() == envelope.count && is_in_order && views.iter().all(is_untouched) {
            frames.push(recordio::frame(&envelope.record));
            break;
        }
        let mut size = 0;
        let count = views.iter().take_while(|view| {
            let has_room = size < MERGED_RECORD_LIMIT;
            size += if has_room { view.offer.origin.span.len() + SLACK } else { 0 };
            has_room
        });
        let batch = views.split_off(..count.count()).unwrap_or_default();
        frames.push(frame(encoding, envelope, batch, size));
    }
    frames
}

fn frame(encoding: Encoding, envelope: &Envelope, views: &[View], size: usize) -> Bytes {
    let Envelope { record, offers, others, .. } = envelope;
    let before = record.get(..offers.start).unwrap_or_default();
    let after = record.get(offers.end..).unwrap_or_default();
    // What comes first depends on the length of the rest, so it is filled in last.
    let gap = recordio::LONGEST_PREFIX + before.len() + SLACK;
    let mut out = Vec::with_capacity(gap + size + others.len() + after.len());
    out.resize(gap, 0);
    for view in views {
        if encoding == Encoding::Json && out.len() > gap {
            out.push(b',');
        }
        write_offer(encoding, view, &mut out);
    }
    out.extend_from_slice(others);
    let mut head = before.to_vec();
    if encoding == Encoding::Protobuf {
        write_head(event::OFFERS, out.len() - gap, &mut head);
    }
    out.extend_from_slice(after);

    let mut start = recordio::prefix(head.len() + out.len() - gap);
    start.append(&mut head);
    let unused = gap - start.len();
    out.splice(unused..gap, start);
    Bytes::from(out).slice(unused..)
}

fn write_offer(encoding: Encoding, view: &View, out: &mut Vec<u8>) {
    let origin = &view.offer.origin;
    let is_trimmed = view.is_trimmed();
    let record = origin.envelope().map_or(&[][..], |envelope| &envelope.record);
    let part = |from: usize, to: usize| record.get(from..to).unwrap_or_default();
    let places_to_edit = if is_trimmed { &origin.places[..] } else { &[] };
    let entries = || places_to_edit.iter().zip(view.entries());
    if encoding == Encoding::Protobuf {
        let left_out =
            entries().filter(|(_, (_, shown))| shown.is_zero()).map(|(place, _)| place.entry.len());
        write_head(offers::OFFERS, origin.span.len() - left_out.sum::<usize>(), out);
    }
    let mut copied = origin.span.start;
    for (place, (offered, shown)) in entries() {
        if shown.is_zero() {
            out.extend_from_slice(part(copied, place.entry.start));
            copied = place.entry.end;
            if encoding == Encoding::Json {
                copied += drop_comma(out, part(copied, origin.span.end));
            }
        } else if shown != offered.amount {
            out.extend_from_slice(part(copied, place.amount.start));
            write_amount(encoding, shown, out);
            copied = place.amount.end;
        }
    }
    out.extend_from_slice(part(copied, origin.span.end));
}

/// An element that is left out takes a comma with it. Returns how much of `rest` to skip for that.
fn drop_comma(out: &mut Vec<u8>, rest: &[u8]) -> usize {
    if let Some(after) = rest.trim_ascii_start().strip_prefix(b",") {
        return rest.len() - after.len();
    }
    if let Some(before) = out.trim_ascii_end().strip_suffix(b",") {
        out.truncate(before.len());
    }
    0
}

fn write_head(field: Field, length: usize, out: &mut Vec<u8>) {
    write_varint(tag(field.number, DELIMITED).into(), out);
    write_varint(length as u64, out);
}

/// JSON always gets a fraction, as from the master, so that clients still see a float.
fn write_amount(encoding: Encoding, amount: Scalar, out: &mut Vec<u8>) {
    if encoding == Encoding::Protobuf {
        return out.extend(amount.to_f64().to_le_bytes());
    }
    let whole = amount.thousandths() / 1000;
    let fraction = amount.thousandths() % 1000;
    let digits = [fraction / 100, fraction / 10 % 10, fraction % 10].map(|digit| b'0' + digit as u8);
    let significant = digits.iter().rposition(|digit| *digit != b'0').unwrap_or(0) + 1;
    out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    out.push(b'.');
    out.extend(digits.into_iter().take(significant));
}
