//! Keeps other sites that are open in an operator's browser away from the admin port.

use std::net::IpAddr;

use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};

/// The page loads only its own files, is in no frame, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn restrict(response: &mut HeaderMap) {
    for (name, value) in [
        ("cache-control", "no-store"),
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.insert(name, HeaderValue::from_static(value));
    }
}

/// Whether the request names a host that is some site's to choose. A site can point its own name at
/// loopback, and a browser then takes this port for a part of that site.
pub fn names_another_site(request: &HeaderMap, own_host: &str) -> bool {
    let is_own = |value: &HeaderValue| {
        Authority::try_from(value.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            let mut names = ["localhost", own_host].into_iter();
            host.parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
        })
    };
    !request.get_all(HOST).iter().all(is_own)
}
