//! Times in flags and in tables. A date means UTC.

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};
use nave_common::process::span;

enum Moment {
    Exact(Timestamp),
    /// Its first instant.
    Day(Timestamp),
    FromNow(SignedDuration),
}

fn read(text: &str) -> Result<Moment> {
    // jiff would also take a time without an offset for a date, and drop the time.
    let date = Some(text).filter(|text| text.len() == "2030-06-30".len()).and_then(|text| text.parse::<Date>().ok());
    let day = || Some(Moment::Day(date?.to_zoned(TimeZone::UTC).ok()?.timestamp()));
    let days = |unit, days: u32| Some(format!("{}d", text.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(days)?));
    let days = days('w', 7).or(days('y', 365));
    let from_now = || Some(Moment::FromNow(span(days.as_deref().unwrap_or(text)).ok()?.try_into().ok()?));
    (text.parse().ok().map(Moment::Exact).or_else(day).or_else(from_now))
        .context("it must be like 2030-06-30, 2030-06-30T12:00:00Z, 12h, 90d, 2w or 1y, and a span at most 10y")
}

/// A span counts forward. Kubernetes keeps whole seconds.
pub fn ahead(text: &str) -> Result<Timestamp> {
    let moment = read(text)?;
    if let Some(number) = text.strip_suffix('m').and_then(|number| number.parse::<f64>().ok()) {
        bail!("m could mean months or minutes: write {:.0}d or {:.0}s", number * 30.0, number * 60.0);
    }
    let time = match moment {
        Moment::Exact(time) | Moment::Day(time) => time,
        Moment::FromNow(span) => Timestamp::now().checked_add(span)?,
    };
    Ok(Timestamp::from_second(time.as_second())?)
}

/// A span counts back.
pub fn since(text: &str) -> Result<Timestamp> {
    match read(text)? {
        Moment::Exact(time) | Moment::Day(time) => Ok(time),
        Moment::FromNow(span) => Ok(Timestamp::now().checked_sub(span)?),
    }
}

/// A span counts back, and a date includes its day.
pub fn until(text: &str) -> Result<Timestamp> {
    match read(text)? {
        Moment::Day(start) => Ok(start.checked_add(SignedDuration::from_hours(24) - SignedDuration::from_nanos(1))?),
        _ => since(text),
    }
}

/// `2030-06-30 (in 12d)`.
pub fn describe(time: Timestamp, now: Timestamp) -> String {
    let distance = match time.duration_since(now).as_secs().abs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", (seconds + 43_200) / 86_400),
    };
    let date = time.strftime("%Y-%m-%d");
    if time > now { format!("{date} (in {distance})") } else { format!("{date} ({distance} ago)") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_date_an_instant_or_a_span() {
        assert_eq!(ahead("2030-06-30").unwrap().to_string(), "2030-06-30T00:00:00Z");
        assert_eq!(ahead("2030-06-30T12:00:00.5+02:00").unwrap().to_string(), "2030-06-30T10:00:00Z");
        assert_eq!(until("2030-06-30").unwrap().to_string(), "2030-06-30T23:59:59.999999999Z");
        let (now, day) = (Timestamp::now(), SignedDuration::from_hours(24));
        assert!((now + day * 89..now + day * 91).contains(&ahead("90d").unwrap()));
        assert!((now - day * 8..now - day * 6).contains(&since("7d").unwrap()));
        for text in ["", "90", "2030-02-30", "2030-06-30T12:00:00", "30.06.2030", "-1d"] {
            assert!(ahead(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_expiry_takes_weeks_and_years_but_no_bare_m() {
        assert!(ahead("6m").unwrap_err().to_string().ends_with("write 180d or 360s"));
        assert!(ahead("1h30m").is_ok() && since("6m").is_ok());
        for (text, days) in [("2w", 14), ("1y", 365)] {
            assert!(matches!(read(text), Ok(Moment::FromNow(span)) if span.as_hours() == days * 24), "{text}");
        }
        for text in ["6mo", "11y", "4294967295y", "w"] {
            assert!(ahead(text).unwrap_err().to_string().contains("90d, 2w or 1y"), "{text}");
        }
    }

    #[test]
    fn a_time_is_shown_with_its_distance() {
        let now = ahead("2030-06-30").unwrap();
        assert_eq!(describe(ahead("2030-07-12").unwrap(), now), "2030-07-12 (in 12d)");
        assert_eq!(describe(ahead("2030-06-29T21:00:00Z").unwrap(), now), "2030-06-29 (3h ago)");
    }
}
