//! A process's certificates and trust, which can be read again while it runs.

mod handshakes;
mod pem;
mod upstream;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::CertifiedKey;

use crate::StartError;
use crate::identity::Roles;
pub use handshakes::Clients;
pub(crate) use handshakes::{Acceptor, Connector, explain};

const MIN_TOKEN_LENGTH: usize = 16;

// `ring` is deprecated for having no post-quantum key exchange. The other provider is a large C
// library, which every generated proxy would have to build.
#[allow(deprecated)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

/// A key that is left out is in its certificate's file.
#[derive(Clone, Debug, Default)]
pub struct Files {
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub upstream_cert: Option<PathBuf>,
    pub upstream_key: Option<PathBuf>,
    pub upstream_ca: Option<PathBuf>,
    pub admin_token: Option<PathBuf>,
}

/// Each handshake uses what was installed last. Open connections go on as they began.
#[derive(Clone)]
pub struct Tls(Arc<Shared>);

struct Shared {
    files: Files,
    roles: Roles,
    current: RwLock<Arc<Credentials>>,
}

/// What the files held at one moment.
pub struct Credentials {
    as_server: Option<Arc<CertifiedKey>>,
    as_client: Option<Arc<CertifiedKey>>,
    client_issuers: Option<Arc<dyn ClientCertVerifier>>,
    /// The system's are read only for a process that needs them.
    upstream_roots: OnceLock<Arc<RootCertStore>>,
    admin_token: Option<blake3::Hash>,
}

impl Tls {
    pub fn load(files: Files, roles: Roles) -> Result<Tls, StartError> {
        Ok(Tls(Arc::new(Shared {
            current: RwLock::new(Credentials::read(&files)?.into()),
            files,
            roles,
        })))
    }

    /// Reads all the files again. Nothing changes until [`Tls::install`].
    pub fn read(&self) -> Result<Credentials, StartError> {
        Credentials::read(&self.0.files)
    }

    pub fn install(&self, fresh: Credentials) {
        *(self.0.current.write()).unwrap_or_else(PoisonError::into_inner) = fresh.into();
    }

    pub fn roles(&self) -> &Roles {
        &self.0.roles
    }

    /// Whether the clients of its `https://` listeners need a certificate.
    pub fn verifies_clients(&self) -> bool {
        self.0.files.client_ca.is_some()
    }

    pub(crate) fn has_admin_token(&self) -> bool {
        self.0.files.admin_token.is_some()
    }

    /// Digests compare in constant time.
    pub(crate) fn is_admin_token(&self, offered: &[u8]) -> bool {
        self.current().admin_token == Some(blake3::hash(offered))
    }

    fn current(&self) -> Arc<Credentials> {
        Arc::clone(&(self.0.current.read()).unwrap_or_else(PoisonError::into_inner))
    }
}

impl Credentials {
    fn read(files: &Files) -> Result<Credentials, StartError> {
        let as_server = pair(&files.cert, &files.key)?;
        let as_client = pair(&files.upstream_cert, &files.upstream_key)?
            .or_else(|| (as_server.clone()).filter(|own| !pem::is_not_for_clients(own)));
        let issuers = |path: &Path| {
            WebPkiClientVerifier::builder_with_provider(pem::roots(path)?.into(), PROVIDER.clone())
                .build()
                .map_err(|cause| pem::blame(path, cause))
        };
        let roots = files.upstream_ca.as_deref().map(pem::roots).transpose()?;
        Ok(Credentials {
            as_server,
            as_client,
            client_issuers: files.client_ca.as_deref().map(issuers).transpose()?,
            upstream_roots: roots.map_or_else(OnceLock::new, |it| Arc::new(it).into()),
            admin_token: files.admin_token.as_deref().map(token).transpose()?,
        })
    }

    fn upstream_roots(&self) -> &Arc<RootCertStore> {
        self.upstream_roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots.into()
        })
    }
}

fn pair(
    chain: &Option<PathBuf>,
    key: &Option<PathBuf>,
) -> Result<Option<Arc<CertifiedKey>>, StartError> {
    match (chain, key) {
        (Some(chain), key) => {
            let own = pem::certified_key(chain, key.as_ref().unwrap_or(chain), &PROVIDER)?;
            Ok(Some(own.into()))
        }
        (None, Some(key)) => Err(pem::blame(key, "this key is given without its certificate")),
        (None, None) => Ok(None),
    }
}

fn token(path: &Path) -> Result<blake3::Hash, StartError> {
    let text = pem::text(path)?;
    let token = text.trim();
    if token.len() < MIN_TOKEN_LENGTH || !token.bytes().all(|it| it.is_ascii_graphic()) {
        let cause = format!(
            "a token is one word of {MIN_TOKEN_LENGTH} or more ASCII characters, as from `openssl rand -hex 16`"
        );
        return Err(pem::blame(path, cause));
    }
    Ok(blake3::hash(token.as_bytes()))
}
