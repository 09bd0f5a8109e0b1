//! Values as people write them. A flag and its key go through the same function.

use std::net::{SocketAddr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::store::StoreOptions;

const SIZES: RangeInclusive<u64> = StoreOptions::MIN_BYTES..=1 << 40;
const AGES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24 * 3653);

/// The fix, as the end of a sentence.
type Parsed<T> = Result<T, &'static str>;

pub(super) fn size(text: &str) -> Parsed<u64> {
    // A bare 256 is more likely to mean megabytes than bytes.
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    match text.trim().parse() {
        Ok(ByteSize(bytes)) if has_unit && SIZES.contains(&bytes) => Ok(bytes),
        _ => Err(r#"give a size from 4MB to 1TB with its unit, such as "256MB" or "1GiB""#),
    }
}

pub(super) fn age(text: &str) -> Parsed<Duration> {
    match humantime::parse_duration(text) {
        Ok(age) if AGES.contains(&age) => Ok(age),
        _ => Err(r#"give a time from 1s to 10y with its unit, such as "12h" or "7d""#),
    }
}

/// A host name is refused, since what it resolves to can change who may connect.
/// An IPv4 address may have brackets too, so that one template serves for both families.
pub(super) fn address(text: &str) -> Parsed<SocketAddr> {
    let without_brackets = || text.replace(['[', ']'], "").parse::<SocketAddrV4>();
    text.parse()
        .or_else(|_| without_brackets().map(SocketAddr::V4))
        .map_err(|_| r#"give an IP address and a port, such as "127.0.0.1:10464" or "[::1]:10464""#)
}

pub(super) fn site_count(text: &str) -> Parsed<usize> {
    let count = text.parse().ok().filter(|count| *count <= 50);
    count.ok_or("give a number from 0 to 50")
}

pub(super) fn url(text: &str) -> Parsed<String> {
    let url = text.trim().parse::<hyper::Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .map(|_| text.trim().to_owned())
        .ok_or(r#"give a collector's URL, such as "http://127.0.0.1:4317""#)
}

pub(super) fn threshold(text: &str) -> Parsed<Duration> {
    let duration = humantime::parse_duration(text).ok();
    duration
        .filter(|duration| *duration >= Duration::from_millis(1))
        .ok_or(r#"give a time of at least 1ms with its unit, such as "100ms""#)
}

pub fn pid(text: &str) -> Parsed<u32> {
    match text.parse::<i32>() {
        Ok(pid) if pid > 0 => Ok(pid.cast_unsigned()),
        _ => Err("give a process id, as `pinwatch list` shows it"),
    }
}

pub(super) fn pattern(text: &str) -> Parsed<String> {
    match text.trim() {
        "" => Err("give a name or a glob such as \"com.shop.*\", which may not be empty"),
        name => Ok(name.to_owned()),
    }
}

/// People also write a package with a final dot or `.*`.
pub fn package(text: &str) -> Parsed<String> {
    let name = text.trim().trim_end_matches(['.', '*']);
    let is_part = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|it| it.is_alphanumeric() || "_$".contains(it))
    };
    match name.split('.').all(is_part) {
        true => Ok(name.to_owned()),
        false => Err(
            "give one Java package or class, such as \"com.shop\", and repeat the flag or use a list for more",
        ),
    }
}

/// Reads a key with its flag's parser.
fn one<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Parsed<T>,
) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(from)?;
    parse(&text(value)).map(Some).map_err(D::Error::custom)
}

/// Reads a key whose flag may be repeated. A lone value counts as a list of one.
fn many<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Parsed<T>,
) -> Result<Vec<T>, D::Error> {
    let values = match Value::deserialize(from)? {
        Value::Array(values) => values,
        value => vec![value],
    };
    let parsed = values.into_iter().map(|value| parse(&text(value)));
    parsed.collect::<Parsed<_>>().map_err(D::Error::custom)
}

/// Other types become the empty text, which every parser refuses with its own advice.
fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        _ => String::new(),
    }
}

/// The parsers in the shape that serde asks for.
pub(super) mod key {
    use std::path::PathBuf;

    use super::{Deserializer, Duration, SocketAddr, many, one};

    pub fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        one(from, super::size)
    }

    pub fn age<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        one(from, super::age)
    }

    pub fn address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
        one(from, super::address)
    }

    pub fn site_count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
        one(from, super::site_count)
    }

    pub fn url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
        one(from, super::url)
    }

    pub fn threshold<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        one(from, super::threshold)
    }

    /// A service's working directory is not where anyone expects a relative path to start.
    pub fn path<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
        one(from, |text| match text.starts_with('/') {
            true => Ok(text.into()),
            false => Err("give a path in quotes that starts with /"),
        })
    }

    pub fn pids<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
        many(from, super::pid)
    }

    pub fn packages<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
        many(from, super::package)
    }

    pub fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
        many(from, super::pattern)
    }
}
