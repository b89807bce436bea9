//! The spellings of option values.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::Authority;

use crate::sessions::{Mode, SharedLocation, StateLocation};

/// The `--state` that keeps nothing on disk.
pub(crate) const MEMORY: &str = "memory";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug)]
pub(crate) struct ListenAddress {
    pub address: Address,
    pub is_tls: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct UpstreamAddress {
    pub address: Address,
    /// For an `https://` upstream, the name that it goes by in `Host`.
    pub https: Option<Authority>,
}

#[derive(Clone, Debug)]
pub(super) struct RouteChoice {
    pub callee: String,
    pub listen: Option<ListenAddress>,
    pub upstream: Option<UpstreamAddress>,
}

#[derive(Clone, Debug)]
pub(super) struct ModeChoice {
    pub label: Option<String>,
    pub mode: Mode,
}

impl Address {
    fn parse(text: &str, default_port: Option<u16>) -> Result<(Address, Authority), String> {
        let wrong = || "expected HOST:PORT with no path or user, such as 127.0.0.1:8080".to_owned();
        let authority = Authority::from_str(text).map_err(|_| wrong())?;
        let host = authority.host();
        let port = match text.strip_prefix(host).ok_or_else(wrong)? {
            "" => default_port,
            _ => authority.port_u16(),
        };
        let address = Address {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: port.filter(|_| !host.is_empty()).ok_or_else(wrong)?,
        };
        Ok((address, authority))
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let secured = text.trim().strip_prefix("https://");
        let rest = secured.unwrap_or(text.trim()).trim_end_matches('/');
        let address = match rest.parse() {
            Ok(port) => Address {
                host: "127.0.0.1".into(),
                port,
            },
            Err(_) => Address::parse(rest, None)?.0,
        };
        Ok(ListenAddress {
            address,
            is_tls: secured.is_some(),
        })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "https://" } else { "" };
        write!(f, "{scheme}{}", self.address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

impl FromStr for UpstreamAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (rest, default_port) = match text.split_once("://") {
            None => (text, None),
            Some(("http", rest)) => (rest, Some(80)),
            Some(("https", rest)) => (rest, Some(443)),
            Some(_) => return Err("expected HOST:PORT or https://HOST[:PORT]".into()),
        };
        let (address, authority) = Address::parse(rest.trim_end_matches('/'), default_port)?;
        if address.port == 0 {
            return Err("an upstream cannot be on port 0".into());
        }
        let https = text.starts_with("https://").then_some(authority);
        Ok(UpstreamAddress { address, https })
    }
}

impl fmt::Display for UpstreamAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.https {
            Some(name) => write!(f, "https://{name}"),
            None => self.address.fmt(f),
        }
    }
}

impl FromStr for RouteChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = "expected CALLEE=LISTEN,UPSTREAM, such as Agent=127.0.0.1:7001,agent:50051";
        let (callee, addresses) = text.split_once('=').ok_or(wrong)?;
        let (listen, upstream) = addresses.split_once(',').ok_or(wrong)?;
        Ok(RouteChoice {
            callee: callee.trim().to_owned(),
            listen: half(listen)?,
            upstream: half(upstream)?,
        })
    }
}

fn half<T: FromStr>(text: &str) -> Result<Option<T>, T::Err> {
    (!["", "-"].contains(&text.trim()))
        .then(|| text.parse())
        .transpose()
}

impl FromStr for ModeChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (label, mode) = match text.split_once('=') {
            Some((label, mode)) => (Some(label.trim().to_owned()), mode),
            None => (None, text),
        };
        let mode = match mode.trim() {
            "enforce" => Mode::Enforce,
            "observe" => Mode::Observe,
            _ => return Err("expected enforce, observe, LABEL=enforce or LABEL=observe"),
        };
        Ok(ModeChoice { label, mode })
    }
}

pub(crate) fn state(text: &str) -> Result<PathBuf, &'static str> {
    if text.is_empty() || text.contains("://") {
        return Err("expected a folder or `memory`");
    }
    Ok(text.into())
}

/// A URL is checked later, since an error here would be shown with its password.
pub(super) fn proxy_state(text: &str) -> Result<StateLocation, &'static str> {
    Ok(match text {
        "" => return Err("expected a folder, `memory` or a redis:// URL"),
        MEMORY => StateLocation::Memory,
        url if is_meant_for_a_server(url) => StateLocation::Shared(SharedLocation {
            url: url.into(),
            ..SharedLocation::default()
        }),
        folder => StateLocation::Directory(folder.into()),
    })
}

/// As folders, these would give each replica a store of its own, and show a password to all.
fn is_meant_for_a_server(text: &str) -> bool {
    let start = text.trim().split('/').next().unwrap_or_default();
    let has_port = (start.rsplit_once(':')).is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    text.contains("://") || has_port || (start.starts_with("redis") && start.contains(':'))
}

pub(super) fn size(text: &str) -> Result<usize, &'static str> {
    let wrong = "expected a size above zero, such as 65536, 512KiB, 16MiB or 1GiB";
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit());
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let unit: usize = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return Err(wrong),
    };
    let size = number.parse().ok().and_then(|n| unit.checked_mul(n));
    size.filter(|&size| size > 0).ok_or(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstreams() {
        let read = |text: &str| {
            let upstream: UpstreamAddress = text.parse().ok()?;
            Some((upstream.address.to_string(), upstream.https.is_some()))
        };
        assert_eq!(read("agent:50051"), Some(("agent:50051".into(), false)));
        assert_eq!(read("[::1]:80"), Some(("[::1]:80".into(), false)));
        assert_eq!(read("http://s3/"), Some(("s3:80".into(), false)));
        assert_eq!(read("https://s3"), Some(("s3:443".into(), true)));
        for wrong in [
            "s3",
            ":80",
            "s3:0",
            "https://s3:99999",
            "https://s3/v1",
            "https://a:b@s3",
        ] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn sizes() {
        assert_eq!(size("16 MiB"), Ok(16 << 20));
        assert_eq!(size("2kB"), Ok(2000));
        assert_eq!(size("77"), Ok(77));
        for wrong in ["0", "", "1.5MiB", "MiB", "-1", "99999999999999GiB"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }
}
