//! The types of settings' values, and their parsers.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;
use std::time::Duration;
use warpglass_trace::units::{self, Dimension, Quantity};
use warpglass_trace::{Api, HostNs, Keep, Pattern};

const LEAST_PERCENT: f64 = 0.001;

/// How finely an API that needs timestamps is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Round each command buffer.
    Submit,
    /// Wherever the program already waits.
    #[default]
    Auto,
    /// After every command, which keeps commands from overlapping.
    Command,
    /// As [`Self::Auto`], and compute shaders read the device's clock themselves.
    Shader,
}

impl Detail {
    const ALL: [Self; 4] = [Self::Submit, Self::Auto, Self::Command, Self::Shader];

    /// Its name on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submit => "submit",
            Self::Auto => "auto",
            Self::Command => "command",
            Self::Shader => "shader",
        }
    }
}

/// The calls with which the program itself starts and stops recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Between {
    /// `cudaProfilerStart` and `cudaProfilerStop`.
    CudaProfiler,
}

/// How Vulkan timestamps get from their query pool to the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readback {
    /// The host asks the driver for them.
    Host,
    /// The GPU copies them to a buffer.
    Copy,
}

/// Reads a switch: `1`, `true`, `yes` or `on`, and their opposites.
pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".to_owned()),
    }
}

/// Reads a detail level.
pub fn parse_detail(text: &str) -> Result<Detail, String> {
    let known =
        Detail::ALL.into_iter().find(|detail| text.trim().eq_ignore_ascii_case(detail.as_str()));
    known.ok_or_else(|| format!("expected one of {}", Detail::ALL.map(Detail::as_str).join(", ")))
}

/// Reads the name of one API.
pub fn parse_api(text: &str) -> Result<Api, String> {
    Api::from_word(&text.trim().to_ascii_lowercase().replace('_', "-")).ok_or_else(|| {
        let names: Vec<_> = Api::ALL.iter().map(|api| api.as_str()).collect();
        format!("{text:?} is not one of {}", names.join(", "))
    })
}

pub fn parse_apis(text: &str) -> Result<Vec<Api>, String> {
    text.split(',').filter(|name| !name.trim().is_empty()).map(parse_api).collect()
}

/// Reads how much to keep: a time, or a size such as `200MB` or `1.5 GiB`.
pub fn parse_keep(text: &str) -> Result<Keep, String> {
    let Quantity { dimension, value } = units::parse(text, &[Dimension::Time, Dimension::Size])?;
    match (dimension, value.round() as u64) {
        (Dimension::Time, ns @ 100_000_000..) => Ok(Keep::Time(Duration::from_nanos(ns))),
        (Dimension::Size, bytes @ 1_000_000..1_000_000_000_000_000_000) => Ok(Keep::Bytes(bytes)),
        _ => {
            Err("expected a time of at least 100ms or a size of at least 1MB, such as 30s or 200MB"
                .to_owned())
        }
    }
}

/// Reads a percentage, and gives it as a share of 1.
pub fn parse_share(text: &str) -> Result<f64, String> {
    let percent = units::parse_percent(text)?;
    if (LEAST_PERCENT..=100.0).contains(&percent) {
        Ok(percent / 100.0)
    } else {
        Err(format!("a budget lies between {LEAST_PERCENT}% and 100%"))
    }
}

pub fn parse_text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

/// Reads a whole number of 1 or more, as one of the `NonZero` types.
pub fn parse_count<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::Zero => "N counts from 1, so it must be 1 or more".to_owned(),
        IntErrorKind::PosOverflow => "N is too large".to_owned(),
        _ => format!("N is a whole number, which {text:?} is not"),
    })
}

/// Reads one pattern a line, since names hold commas.
pub fn parse_patterns(text: &str) -> Result<Vec<Pattern>, String> {
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Pattern::from).collect())
}

pub fn parse_sample_period(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_micros(1)..=Duration::from_secs(4);
    let period = Some(units::parse_duration(text)?).filter(|period| allowed.contains(period));
    period.ok_or_else(|| "it must be from 1us to 4s".to_owned())
}

pub fn parse_between(text: &str) -> Result<Between, String> {
    let matches = text.replace('_', "-").eq_ignore_ascii_case("cuda-profiler");
    matches.then_some(Between::CudaProfiler).ok_or_else(|| "expected cuda-profiler".to_owned())
}

pub fn parse_readback(text: &str) -> Result<Readback, String> {
    match text.to_ascii_lowercase().as_str() {
        "host" => Ok(Readback::Host),
        "copy" => Ok(Readback::Copy),
        _ => Err("expected host or copy".to_owned()),
    }
}

pub fn parse_host_time(text: &str) -> Result<HostNs, String> {
    text.parse().map(HostNs).map_err(|_| "expected a number of nanoseconds".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_to_keep_is_a_time_or_a_size_and_never_a_guess_between_them() {
        for (text, keep) in [
            ("30s", Keep::Time(Duration::from_secs(30))),
            ("5m", Keep::Time(Duration::from_secs(300))),
            (" 200 mb ", Keep::Bytes(200_000_000)),
            ("1.5GiB", Keep::Bytes(3 << 29)),
        ] {
            assert_eq!(parse_keep(text), Ok(keep), "{text}");
        }
        for text in ["500M", "30", "0", "1ms", "10kB", "MB", "1,500GB", "9999999TB", ""] {
            assert!(parse_keep(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_list_of_apis_ignores_case_and_spaces_and_names_the_wrong_one() {
        assert_eq!(parse_apis("Vulkan, level_zero,"), Ok(vec![Api::Vulkan, Api::LevelZero]));
        assert!(parse_apis("vulkan,glide").unwrap_err().contains("glide"));
    }
}
