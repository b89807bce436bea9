//! Who a certificate says that its holder is, and which roles that holder may play.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, DnsName};
use sessc_ir::session::Owner;

const SPIFFE: &str = "spiffe://";

/// What a certificate calls its holder.
#[derive(Debug, PartialEq, Eq)]
pub struct Names {
    spiffe: Option<String>,
    /// In lower case and in order, since a renewal may list them otherwise.
    dns: Vec<String>,
    subject: Vec<u8>,
}

/// The certificates that an operator means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Any,
    Dns(String),
    /// One label, and then this domain.
    Below(String),
    Spiffe(String),
    /// Any id that starts with this, which ends in `/`.
    SpiffeBelow(String),
}

/// `ROLE=NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub role: String,
    pub pattern: Pattern,
}

/// With no grants, every certificate may play every role.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roles(Arc<[Grant]>);

/// The other end of a connection, whose certificate has been verified.
#[derive(Debug, PartialEq, Eq)]
pub struct Peer {
    pub(crate) names: Names,
    pub(crate) roles: Roles,
}

impl Names {
    pub(crate) fn of(certificate: &CertificateDer) -> Option<Names> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        let mut ids = (certificate.valid_uri_names()).filter(|uri| uri.starts_with(SPIFFE));
        let dns = certificate.valid_dns_names().map(str::to_ascii_lowercase);
        let mut dns: Vec<_> = dns.collect();
        dns.sort_unstable();
        dns.dedup();
        Some(Names {
            // SPIFFE allows one id, and a certificate with more has none.
            spiffe: ids.next().filter(|_| ids.next().is_none()).map(Into::into),
            dns,
            subject: certificate.subject().to_vec(),
        })
    }

    /// The names that fit, which outlast a renewal. None if none does.
    pub(crate) fn owner<'a>(
        &self,
        patterns: impl Iterator<Item = &'a Pattern> + Clone,
    ) -> Option<Owner> {
        let fits = |name: &&String| patterns.clone().any(|pattern| pattern.fits(name));
        let names: Vec<&str> = match self.spiffe.iter().find(fits) {
            Some(id) => vec![id],
            None => self.dns.iter().filter(fits).map(String::as_str).collect(),
        };
        match names.as_slice() {
            [] if patterns.clone().any(|it| *it == Pattern::Any) => {
                Some(format!("subject {:.32}", blake3::hash(&self.subject).to_hex()).into())
            }
            [] => None,
            names => Some(names.join(", ").into()),
        }
    }
}

impl Pattern {
    fn fits(&self, name: &str) -> bool {
        match self {
            Pattern::Any => true,
            Pattern::Dns(own) | Pattern::Spiffe(own) => name == own,
            Pattern::Below(domain) => {
                !name.starts_with(SPIFFE) && name.split_once('.').is_some_and(|it| it.1 == domain)
            }
            Pattern::SpiffeBelow(start) => name.len() > start.len() && name.starts_with(start),
        }
    }
}

impl Roles {
    pub fn new(grants: Vec<Grant>) -> Roles {
        Roles(grants.into())
    }

    /// Who may play a role.
    pub(crate) fn of<'a>(&'a self, role: &'a str) -> impl Iterator<Item = &'a Pattern> + Clone {
        let granted = self.0.iter().filter(move |grant| grant.role == role);
        (granted.map(|grant| &grant.pattern)).chain(self.0.is_empty().then_some(&Pattern::Any))
    }

    /// Who may play any of these.
    pub(crate) fn of_any<'a>(&self, roles: impl Iterator<Item = &'a str>) -> Arc<[Pattern]> {
        let each = roles.map(|role| self.of(role).cloned().collect::<Vec<_>>());
        each.flatten().collect()
    }

    /// Who may play some role.
    pub fn everybody(&self) -> Arc<[Pattern]> {
        let granted = self.0.iter().map(|grant| grant.pattern.clone());
        (granted.chain(self.0.is_empty().then_some(Pattern::Any))).collect()
    }

    /// What an upstream must prove to be taken for a role. With none, that is its host's name.
    pub fn required_of(&self, role: &str) -> Vec<Pattern> {
        match self.of(role).any(|pattern| *pattern == Pattern::Any) {
            true => Vec::new(),
            false => self.of(role).cloned().collect(),
        }
    }
}

impl Peer {
    /// Who the peer is when it plays this role. The error is for the peer and for the records.
    pub fn playing(&self, role: &str) -> Result<Owner, String> {
        let owner = self.names.owner(self.roles.of(role));
        owner.ok_or_else(|| format!("{self} may not play {role}"))
    }
}

/// Whether two programs have proved to be different ones. One with no owner was met before mutual
/// TLS, or where the operator asks for none.
pub(crate) fn are_rivals(one: &Option<Owner>, other: &Option<Owner>) -> bool {
    matches!((one, other), (Some(one), Some(other)) if one != other)
}

/// Why a program may not go on with a session in which its role has another owner.
pub(crate) fn intrusion(intruder: &str, role: &str) -> String {
    format!("{intruder} is not the {role} of this session")
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Names { spiffe, dns, .. } = &self.names;
        let names: Vec<&str> = spiffe.iter().chain(dns).take(8).map(|it| &**it).collect();
        match names.as_slice() {
            [] => f.write_str("a certificate with no DNS name or SPIFFE id"),
            names => write!(f, "the certificate for {}", names.join(", ")),
        }
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Pattern, Self::Err> {
        let text = text.trim();
        let dns = |name: &str| {
            let name = name.strip_suffix('.').unwrap_or(name);
            (DnsName::try_from(name).is_ok()).then(|| name.to_ascii_lowercase())
        };
        let is_id = |id: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
            (id.split('/')).all(|part| !part.is_empty() && part.chars().all(is_allowed))
        };
        let pattern = match (text.strip_prefix(SPIFFE), text.strip_prefix("*.")) {
            _ if text == "*" => Some(Pattern::Any),
            (Some(id), _) => match id.strip_suffix("/*") {
                Some(start) => {
                    is_id(start).then(|| Pattern::SpiffeBelow(format!("{SPIFFE}{start}/")))
                }
                None => is_id(id).then(|| Pattern::Spiffe(text.into())),
            },
            (None, Some(domain)) => dns(domain).map(Pattern::Below),
            (None, None) => dns(text).map(Pattern::Dns),
        };
        pattern.ok_or(
            "expected a DNS name, *.DOMAIN, spiffe://DOMAIN/PATH, spiffe://DOMAIN/PATH/* or *",
        )
    }
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Grant, Self::Err> {
        let wrong = "expected ROLE=NAME, such as Customer=spiffe://example.org/shop";
        let (role, pattern) = text.split_once('=').ok_or(wrong)?;
        Ok(Grant {
            role: role.trim().into(),
            pattern: pattern.parse()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(pattern: &str, names: &[&str]) -> Option<Owner> {
        let (ids, dns): (Vec<_>, Vec<_>) =
            (names.iter().map(|it| it.to_string())).partition(|it| it.starts_with(SPIFFE));
        let names = Names {
            spiffe: ids.into_iter().next(),
            dns,
            subject: Vec::new(),
        };
        names.owner(pattern.parse::<Pattern>().iter())
    }

    #[test]
    fn patterns_fit_whole_labels_and_segments() {
        for (pattern, name, fits) in [
            ("Shop.Example.", "shop.example", true),
            ("shop.example", "a.shop.example", false),
            ("shop.example", "*.example", false),
            ("*.shop.example", "a.shop.example", true),
            ("*.shop.example", "a.b.shop.example", false),
            ("*.shop.example", "shop.example", false),
            ("*.shop.example", "a.workshop.example", false),
            ("*.example", "spiffe://shop.example", false),
            ("spiffe://x/a", "spiffe://x/a", true),
            ("spiffe://x/a", "spiffe://x/ab", false),
            ("spiffe://x/a/*", "spiffe://x/a/b/c", true),
            ("spiffe://x/a/*", "spiffe://x/ab/c", false),
            ("spiffe://x/*", "spiffe://x.y/a", false),
        ] {
            assert_eq!(owner(pattern, &[name]).is_some(), fits, "{pattern} {name}");
        }
        for wrong in [
            "",
            "a*.x",
            "*.*",
            "CN=a",
            "10.0.0.1",
            "spiffe://",
            "spiffe://x/*/a",
        ] {
            assert!(wrong.parse::<Pattern>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_owner_is_all_of_the_names_that_fit() {
        let (first, second) = (["pod-1.x", "shop.x"], ["pod-2.x", "shop.x"]);
        assert_eq!(owner("shop.x", &first), owner("shop.x", &second));
        assert_ne!(owner("*.x", &first), owner("*.x", &second));
        let id = "spiffe://x/shop";
        assert_eq!(owner("*", &[id, "pod-1.x"]), owner("*", &[id, "pod-2.x"]));
    }
}
