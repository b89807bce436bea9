//! Who may read the admin port.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::{browsers, plain};
use crate::StartError;
use crate::options::{AdminPlan, Occupancy};
use crate::serve::listener::{Listener, Purpose, Rooms};
use crate::tls::{Clients, Tls};
use crate::transports::Visitor;

const MAX_CONNECTIONS: u32 = 256;

pub(in crate::serve) struct Port {
    pub listener: Listener,
    pub(super) gate: Gate,
}

pub(super) struct Gate {
    tls: Tls,
    /// Otherwise it is on loopback.
    is_guarded: bool,
    /// As `--admin` has it.
    host: String,
}

impl Port {
    pub async fn bind(plan: AdminPlan, tls: &Tls, limits: Occupancy) -> Result<Port, StartError> {
        let is_guarded = tls.has_admin_token() || !plan.readers.is_empty();
        let exposed =
            "beyond loopback, the admin port needs --admin-token-file or --admin-identity";
        let purpose = Purpose {
            protocols: &["http/1.1", "http/1.0"],
            clients: match plan.readers.is_empty() {
                true => Clients::Anybody,
                false => Clients::NamedOrAnonymous(plan.readers.into()),
            },
            confinement: (!is_guarded).then(|| exposed.into()),
            counters: Default::default(),
        };
        let rooms = Rooms::new(Occupancy {
            connections: MAX_CONNECTIONS,
            ..limits
        });
        Ok(Port {
            listener: Listener::bind(&plan.listen, tls, purpose, rooms).await?,
            gate: Gate {
                tls: tls.clone(),
                is_guarded,
                host: plan.listen.address.host,
            },
        })
    }
}

impl Gate {
    /// None if the request may be answered. A certificate's name was checked in the handshake.
    pub fn refusal(&self, visitor: &Visitor, headers: &HeaderMap) -> Option<Response<String>> {
        if !self.is_guarded {
            let advice = "use this port's IP address, `localhost` or the name in --admin";
            return browsers::names_another_site(headers, &self.host)
                .then(|| plain(StatusCode::FORBIDDEN, advice));
        }
        if visitor.peer.is_some() || token(headers).is_some_and(|it| self.tls.is_admin_token(&it)) {
            return None;
        }
        if !self.tls.has_admin_token() {
            return Some(plain(
                StatusCode::FORBIDDEN,
                "this needs a client certificate",
            ));
        }
        let text = "this needs the admin token, as a bearer token or as the password of any user";
        let mut response = plain(StatusCode::UNAUTHORIZED, text);
        let challenge = HeaderValue::from_static("Basic realm=\"sessc\"");
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        Some(response)
    }
}

/// Scrapers send a bearer token, and browsers a password.
fn token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let mut pair = BASE64_STANDARD.decode(value.trim()).ok()?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    (scheme.eq_ignore_ascii_case("basic")).then(|| pair.split_off(colon + 1))
}
