//! The options for TLS and identity, and the combinations that would not do what they seem to.

use std::path::PathBuf;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use super::{ListenAddress, RoutePlan, SessionRoute, Speech, UpstreamAddress};
use crate::StartError;
use crate::identity::{Grant, Pattern, Roles};
use crate::tls::{Files, Tls};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Security {
    /// This proxy's PEM certificate chain, for https:// listeners and for upstreams that ask
    #[arg(long, env = "SESSC_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key [default: in the certificate's file]
    #[arg(long, env = "SESSC_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Clients of https:// listeners need a certificate from one of these PEM authorities
    #[arg(long, env = "SESSC_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// Verify https:// upstreams against these PEM certificates instead of the system's roots
    #[arg(long, env = "SESSC_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: Option<PathBuf>,

    /// The certificate chain to show to upstreams and the broker [default: --tls-cert]
    #[arg(long, env = "SESSC_UPSTREAM_CERT", value_name = "FILE")]
    upstream_cert: Option<PathBuf>,

    /// Its private key [default: in the certificate's file]
    #[arg(long, env = "SESSC_UPSTREAM_KEY", value_name = "FILE")]
    upstream_key: Option<PathBuf>,

    /// Only a certificate with this DNS name or SPIFFE id may play ROLE; may be repeated
    #[arg(
        long,
        env = "SESSC_IDENTITY",
        value_name = "ROLE=NAME",
        value_delimiter = ','
    )]
    pub identity: Vec<Grant>,

    /// The name that the broker's certificate must have [default: its host]
    #[arg(
        long,
        env = "SESSC_BROKER_IDENTITY",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub broker_identity: Vec<Pattern>,

    /// A certificate with this name may read the admin port; may be repeated
    #[arg(
        long,
        env = "SESSC_ADMIN_IDENTITY",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub admin_identity: Vec<Pattern>,

    /// The token in this file may read the admin port, as a bearer token or a password
    #[arg(long, env = "SESSC_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
}

/// A route's addresses, with the roles that come in at its listener.
struct Passage<'a> {
    callee: RoleId,
    listen: Option<&'a ListenAddress>,
    upstream: Option<&'a UpstreamAddress>,
    senders: Vec<RoleId>,
}

impl Security {
    /// Identities combine by role.
    pub fn over(self, mut lower: Security) -> Security {
        (lower.identity).retain(|low| self.identity.iter().all(|high| high.role != low.role));
        let or = |high: Vec<Pattern>, low| if high.is_empty() { low } else { high };
        Security {
            tls_cert: self.tls_cert.or(lower.tls_cert),
            tls_key: self.tls_key.or(lower.tls_key),
            client_ca: self.client_ca.or(lower.client_ca),
            upstream_ca: self.upstream_ca.or(lower.upstream_ca),
            upstream_cert: self.upstream_cert.or(lower.upstream_cert),
            upstream_key: self.upstream_key.or(lower.upstream_key),
            identity: [lower.identity, self.identity].concat(),
            broker_identity: or(self.broker_identity, lower.broker_identity),
            admin_identity: or(self.admin_identity, lower.admin_identity),
            admin_token_file: self.admin_token_file.or(lower.admin_token_file),
        }
    }

    pub fn paths(&mut self) -> [Option<&mut PathBuf>; 7] {
        [
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.client_ca,
            &mut self.upstream_ca,
            &mut self.upstream_cert,
            &mut self.upstream_key,
            &mut self.admin_token_file,
        ]
        .map(Option::as_mut)
    }

    pub fn load(
        &self,
        ir: &Ir,
        routes: &[RoutePlan],
        session_routes: &[SessionRoute],
        admin: Option<&ListenAddress>,
        broker: Option<&UpstreamAddress>,
    ) -> Result<Tls, StartError> {
        let speech = Speech::of(ir);
        let declared = routes.iter().map(|route| Passage {
            callee: route.callee,
            listen: route.listen.as_ref(),
            upstream: route.upstream.as_ref(),
            senders: speech.callers(route.callee),
        });
        let unlinked = session_routes.iter().map(|route| Passage {
            callee: route.callee,
            listen: route.listen.as_ref(),
            upstream: route.upstream.as_ref(),
            senders: speech.diallers(route.callee),
        });
        let passages: Vec<_> = declared.chain(unlinked).collect();
        let roles = Roles::new(self.identity.clone());
        (self.check_use(ir, &passages, admin, broker))
            .and_then(|()| (passages.iter()).try_for_each(|it| self.check(ir, it, &roles)))
            .map_err(StartError::new)?;
        let files = Files {
            cert: self.tls_cert.clone(),
            key: self.tls_key.clone(),
            client_ca: self.client_ca.clone(),
            upstream_cert: self.upstream_cert.clone(),
            upstream_key: self.upstream_key.clone(),
            upstream_ca: self.upstream_ca.clone(),
            admin_token: self.admin_token_file.clone(),
        };
        Tls::load(files, roles)
    }

    /// An option that protects nothing is a mistake.
    fn check_use(
        &self,
        ir: &Ir,
        passages: &[Passage],
        admin: Option<&ListenAddress>,
        broker: Option<&UpstreamAddress>,
    ) -> Result<(), String> {
        let roles = &ir.monitor.roles;
        if let Some(Grant { role, .. }) = self.identity.iter().find(|it| !roles.contains(&it.role))
        {
            let roles = roles.join(", ");
            return Err(format!(
                "--identity names `{role}`, and the roles are {roles}"
            ));
        }
        let is_tls = |listen: Option<&ListenAddress>| listen.is_some_and(|it| it.is_tls);
        let has_readers = !self.admin_identity.is_empty();
        let listens = passages.iter().any(|it| is_tls(it.listen));
        let is_called =
            (passages.iter()).any(|it| it.callee == ir.monitor.role && it.listen.is_some());
        // A broker may name an https:// upstream at any time.
        let dials = broker.is_some()
            || (passages.iter()).any(|it| it.upstream.is_some_and(|it| it.https.is_some()));
        Err(String::from(
            if has_readers && !(is_tls(admin) && self.client_ca.is_some()) {
                "--admin-identity needs --client-ca, and an --admin address that starts with https://"
            } else if !self.broker_identity.is_empty() && broker.is_none_or(|it| it.https.is_none())
            {
                "--broker-identity needs a --broker address that starts with https://"
            } else if self.client_ca.is_some() && !(listens || has_readers) && (is_called || !dials)
            {
                "--client-ca would check nobody: start a route's listen address with https://"
            } else if self.tls_cert.is_some() && !(listens || is_tls(admin) || dials) {
                "--tls-cert would be shown to nobody: start a listen address or an upstream with https://"
            } else {
                return Ok(());
            },
        ))
    }

    /// A role that has an identity must have to prove it. The proxy's own program need not.
    fn check(&self, ir: &Ir, passage: &Passage, roles: &Roles) -> Result<(), String> {
        let monitor = &ir.monitor;
        let is_tied = |role: RoleId| {
            role != monitor.role && !roles.required_of(monitor.role_name(role)).is_empty()
        };
        if let Some(upstream) = passage.upstream.filter(|it| it.https.is_none())
            && is_tied(passage.callee)
        {
            let callee = monitor.role_name(passage.callee);
            return Err(format!(
                "{callee} has an --identity, which it cannot prove at {upstream}: write https://{upstream}"
            ));
        }
        let Some(listen) = passage.listen else {
            return Ok(());
        };
        let is_mutual = listen.is_tls && self.client_ca.is_some();
        for &sender in &passage.senders {
            let name = monitor.role_name(sender);
            if is_mutual && roles.of(name).next().is_none() {
                return Err(format!(
                    "no certificate may play {name} at {listen}: add --identity {name}=NAME, or {name}=* for any"
                ));
            }
            if !is_mutual && is_tied(sender) {
                return Err(format!(
                    "{name} has an --identity, which it cannot prove at {listen}: that needs https:// and --client-ca"
                ));
            }
        }
        Ok(())
    }
}
