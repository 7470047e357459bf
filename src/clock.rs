//! The time that reports, stored times and the calendar go by, in seconds since 1970.
//!
//! It runs on the monotonic clock. The wall clock is only one witness of where it should stand, beside the master
//! and the agents, so a wrong reading of any one of them moves nothing.

pub(crate) mod vote;

use std::fs;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use hyper::HeaderMap;
use hyper::header::DATE;
use parking_lot::Mutex;

pub(crate) use vote::Witness;

use crate::model::{Boot, Checkpoint};
use crate::policy::units::show_seconds;
use vote::Vote;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
static VOTE: LazyLock<Mutex<Vote>> = LazyLock::new(Mutex::default);

pub(crate) fn unix_time() -> f64 {
    unix_time_of(Instant::now())
}

/// By the wall clock until there is a verdict, which in a command there never is.
pub(crate) fn unix_time_of(moment: Instant) -> f64 {
    let verdict = VOTE.lock().verdict();
    verdict.unwrap_or_else(own_offset) + since_origin(moment)
}

/// Takes the date of an answer that has just come, and reads the wall clock beside it.
pub(crate) fn hear(witness: Witness, answer: &HeaderMap) {
    let date = answer.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    let now = since_origin(Instant::now());
    let mut vote = VOTE.lock();
    vote.note(Witness::Own, own_offset());
    if let Some(date) = date {
        // A date is rounded down to the second.
        vote.note(witness, seconds_in(date) + 0.5 - now);
    }
    vote.count(now);
}

/// Tells the clock where an earlier run left off. Unless the machine has restarted, it knows how long ago that was.
pub(crate) fn resume(last: &Checkpoint) {
    let now = since_origin(Instant::now());
    let by_uptime = last.boot.as_ref().zip(uptime()).filter(|(boot, (id, _))| boot.id == *id);
    let time =
        by_uptime.map(|(boot, (_, seconds))| boot.time + seconds).filter(|time| *time >= last.time - 1.0);
    let mut vote = VOTE.lock();
    vote.resume(last.time - now, time.map(|time| time - now));
    vote.count(now);
}

pub(crate) fn boot() -> Option<Boot> {
    uptime().map(|(id, seconds)| Boot { id, time: unix_time() - seconds })
}

/// A sentence for each clock that the gate does not believe.
pub(crate) fn warnings() -> Vec<String> {
    let warning = |(witness, lead): (Witness, f64)| {
        let whose = match witness {
            Witness::Own => "this machine's",
            Witness::Master => "the master's",
            // It is another one each time.
            Witness::Agent => return None,
        };
        let direction = if lead > 0.0 { "ahead of" } else { "behind" };
        let length = show_seconds(lead.abs().round());
        Some(format!("{whose} clock is {length} {direction} the time that the gate goes by"))
    };
    VOTE.lock().dissent().filter_map(warning).collect()
}

fn own_offset() -> f64 {
    let origin = *ORIGIN;
    seconds_in(SystemTime::now()) - origin.elapsed().as_secs_f64()
}

fn since_origin(moment: Instant) -> f64 {
    (moment - *ORIGIN).as_secs_f64() - (*ORIGIN - moment).as_secs_f64()
}

fn seconds_in(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// The kernel's id for this run of the machine, and its length so far.
fn uptime() -> Option<(String, f64)> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let seconds = fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()?;
    Some((id.trim().into(), seconds))
}
