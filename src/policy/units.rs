//! Amounts and durations as people write them. What could mean two things is refused.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::amounts::Amount;
use crate::model::{Name, Scalar};
use crate::util::text::nearest;

/// Stands for "never": out of reach, yet safe to add to an instant.
pub(crate) const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// In seconds.
const DAY: u64 = 86_400;
pub(crate) const MONTH: u64 = 2_630_016;

const PRIORITIES: std::ops::RangeInclusive<i32> = -1_000_000..=1_000_000;

pub(crate) fn amount(name: &Name, text: &str) -> Result<Amount, String> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("unlimited") {
        return Ok(Amount::Unlimited);
    }
    if text.contains(',') {
        return Err(format!("{text:?} is ambiguous; use a point for decimals and no thousands separator"));
    }
    let (digits, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic() || c == '%').unwrap_or(text.len()));
    let Ok(number) = digits.trim().replace('_', "").parse::<f64>() else {
        let hint = if nearest(text, ["unlimited"]).is_some() {
            "did you mean"
        } else {
            "write a number, a percentage or"
        };
        return Err(format!("{text:?} is not an amount; {hint} \"unlimited\""));
    };
    let words = Vec::from_iter(unit.split_whitespace().map(str::to_lowercase));
    if words == ["%", "of", "parent"] {
        return match amount(name, &format!("{number}%"))? {
            Amount::Percent(part) => Ok(Amount::OfParent(part)),
            other => Ok(other),
        };
    }
    match (unit, name) {
        ("", _) => absolute(name, number),
        ("%", Name::Tasks) => Err("a number of tasks cannot be a percentage".into()),
        ("%", _) if (0.0..=100.0).contains(&number) => Ok(Amount::Percent(number)),
        ("%", _) => Err(format!("{text:?} is not between 0% and 100%")),
        _ if unit.starts_with('%') => {
            Err(format!("{text:?} is not an amount; did you mean \"{number}% of parent\"?"))
        }
        (_, Name::Mem | Name::Disk) => match mebibytes_in(unit) {
            Some(factor) => absolute(name, number * factor),
            None => Err(format!("{unit:?} is not a size unit; use KiB, MiB, GiB or TiB")),
        },
        ("m", Name::Cpus) => Err(format!("cpus take no unit; for millicores write {}", number / 1000.0)),
        _ if any_duration(text).is_ok() => Err(format!(
            "{text:?} is a time, and this takes an amount of a resource; for resource-time give a group a `budget`"
        )),
        _ => Err(format!("{name} takes no unit; write {number}")),
    }
}

pub(crate) fn priority(text: &str) -> Result<i32, String> {
    let priority = text.trim().parse().ok().filter(|priority| PRIORITIES.contains(priority));
    priority.ok_or(format!(
        "a priority is a whole number from {} to {}",
        PRIORITIES.start(),
        PRIORITIES.end()
    ))
}

pub(crate) fn absolute(name: &Name, number: f64) -> Result<Amount, String> {
    let amount = Scalar::from_f64(number);
    if number < 0.0 || !number.is_finite() {
        Err(format!("{number} is not an amount; 0 means none and \"unlimited\" means no limit"))
    } else if amount == Scalar::HUGE {
        Err(format!("{number} is too large; for no limit write \"unlimited\""))
    } else if number > 0.0 && amount.is_zero() {
        Err(format!("{number} rounds to 0, since Mesos counts in thousandths"))
    } else if matches!(name, Name::Tasks | Name::Gpus) && amount != amount.floor() {
        Err(format!("{name} must be a whole number"))
    } else {
        Ok(Amount::Absolute(amount))
    }
}

/// Every prefix is binary, as in Mesos.
fn mebibytes_in(unit: &str) -> Option<f64> {
    let unit = unit.to_ascii_lowercase();
    let power = match unit.strip_suffix('b').unwrap_or(&unit) {
        "" => -2,
        "k" | "ki" => -1,
        "m" | "mi" => 0,
        "g" | "gi" => 1,
        "t" | "ti" => 2,
        "p" | "pi" => 3,
        _ => return None,
    };
    Some(1024f64.powi(power))
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("never") {
        return Ok(NEVER);
    }
    any_duration(text).map(|duration| duration.min(NEVER))
}

/// Without "never", and of any length.
pub(super) fn any_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
        return Err(format!("{text} has no unit; write \"{text}s\" or \"{text}m\""));
    }
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("{text:?} could be minutes or months; write \"m\" for minutes"));
    }
    let plain = text.to_lowercase().replace(char::is_whitespace, " ");
    humantime::parse_duration(&plain).map_err(|_| {
        match nearest(text, ["never"]).filter(|never| *never != plain) {
            Some(_) => format!("{text:?} is not a duration; did you mean \"never\"?"),
            None => format!("{text:?} is not a duration such as \"30s\", \"5mins\" or \"2d\""),
        }
    })
}

/// In seconds since 1970. A time with no offset is in `zone`, and a date alone means its start.
pub(crate) fn moment(text: &str, zone: &TimeZone) -> Result<f64, String> {
    let local = || zone.to_timestamp(text.trim().parse()?);
    let moment = text.trim().parse::<Timestamp>().or_else(|_| local());
    let refusal = |_| format!("{text:?} is not a time such as 2027-01-04T08:00:00Z or \"2027-01-04 09:00\"");
    Ok(moment.map_err(refusal)?.as_duration().as_secs_f64())
}

/// A [`moment`], or a duration before `now`.
pub(crate) fn moment_or_age(text: &str, zone: &TimeZone, now: f64) -> Result<f64, String> {
    let age = || duration(text).map(|age| now - age.as_secs_f64());
    let refusal = |_| "give an age such as 10m, or a time such as 2027-01-31 or 2027-01-31T09:00:00Z".into();
    moment(text, zone).or_else(|_| age()).map_err(refusal)
}

/// Such as "2027-01-01T00:00:00+01:00", from seconds since 1970.
pub(crate) fn show_with_offset(time: f64, zone: &TimeZone) -> String {
    let Ok(time) = Timestamp::from_second(time as i64) else { return "never".into() };
    time.to_zoned_datetime(zone.clone()).strftime("%FT%T%:z").to_string()
}

/// Such as "2.5" for cpus, or "3.7 TiB" for memory.
pub(crate) fn show_amount(name: &str, amount: f64) -> String {
    let rounded = |number: f64, scale: f64| (number * scale).round() / scale;
    match name {
        "mem" | "disk" if amount >= 1024.0 * 1024.0 => {
            format!("{} TiB", rounded(amount / 1024.0 / 1024.0, 10.0))
        }
        "mem" | "disk" if amount >= 1024.0 => format!("{} GiB", rounded(amount / 1024.0, 10.0)),
        "mem" | "disk" if amount > 0.0 => format!("{} MiB", amount.round()),
        _ => rounded(amount, 1000.0).to_string(),
    }
}

/// Such as "12.5 cpu-hours".
pub(crate) fn show_resource_time(name: &Name, seconds: f64) -> String {
    let (unit, seconds) = match name {
        Name::Cpus => ("cpu".into(), seconds),
        Name::Gpus => ("gpu".into(), seconds),
        Name::Mem | Name::Disk => (format!("{name} GiB"), seconds / 1024.0),
        other => (other.to_string(), seconds),
    };
    let (time, amount) = if seconds < 3600.0 { ("seconds", seconds) } else { ("hours", seconds / 3600.0) };
    format!("{} {unit}-{time}", (amount.max(0.0) * 10.0).round() / 10.0)
}

/// Such as "Fri 2027-01-08 18:00 CET", from seconds since 1970.
pub(crate) fn show_time(time: f64, zone: &TimeZone) -> String {
    let Ok(time) = Timestamp::from_second(time as i64) else { return "never".into() };
    let time = time.to_zoned_datetime(zone.clone());
    time.strftime(if time.second() == 0 { "%a %F %R %Z" } else { "%a %F %T %Z" }).to_string()
}

pub(crate) fn show_duration(duration: Duration) -> String {
    match duration.as_secs() {
        _ if duration >= NEVER => "never".into(),
        // A month is 30.44 days, so these would otherwise get an odd rest of minutes.
        long if long > MONTH && long % MONTH == 0 => format!("{}months", long / MONTH),
        long if long > MONTH && long % DAY == 0 => format!("{}days", long / DAY),
        _ => humantime::format_duration(duration).to_string(),
    }
}

/// Rounded up to whole seconds.
pub(crate) fn show_seconds(seconds: f64) -> String {
    show_duration(Duration::from_secs(seconds.ceil() as u64))
}
