//! Reads certificates and keys as people save them, and says what is wrong with those that fail.

use std::fmt::Display;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;
use webpki::{EndEntityCert, KeyUsage};

use crate::StartError;

pub(super) fn blame(path: &Path, cause: impl Display) -> StartError {
    StartError::new(format!("{}: {cause}", path.display()))
}

pub(super) fn text(path: &Path) -> Result<String, StartError> {
    let bytes = std::fs::read(path).map_err(|cause| blame(path, cause))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

/// Without the indentation of a YAML block, and with the line break that `cat` may have lacked.
fn sections(path: &Path) -> Result<String, StartError> {
    let text = text(path)?.replace("-----BEGIN", "\n-----BEGIN");
    if text.contains("BEGIN ENCRYPTED") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let cause = "the key has a passphrase: remove it with `openssl pkey -in FILE -out NEW`";
        return Err(blame(path, cause));
    }
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

fn damaged(path: &Path, error: &pem::Error) -> StartError {
    // The library's own words may quote a line of a key.
    let cause = match error {
        pem::Error::MissingSectionEnd { .. } => "a PEM section has no END line, so it is cut short",
        _ => "a PEM section in it is damaged",
    };
    blame(path, cause)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, StartError> {
    let text = sections(path)?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    match all.map_err(|error| damaged(path, &error))? {
        none if none.is_empty() => Err(blame(path, "there is no PEM certificate in it")),
        all => Ok(all),
    }
}

pub(super) fn roots(path: &Path) -> Result<RootCertStore, StartError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        (roots.add(certificate)).map_err(|cause| blame(path, cause))?;
    }
    Ok(roots)
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, StartError> {
    let text = sections(path)?;
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
        pem::Error::NoItemsFound => blame(path, "there is no PEM private key in it"),
        error => damaged(path, &error),
    })
}

/// A chain with its key. The key's own certificate may stand anywhere in the file.
pub(super) fn certified_key(
    chain_file: &Path,
    key_file: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, StartError> {
    let mut chain = certificates(chain_file)?;
    let unusable = "the key is not RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519";
    let key = (provider.key_provider).load_private_key(private_key(key_file)?);
    let key = key.map_err(|_| blame(key_file, unusable))?;
    let is_its_own = |certificate| {
        let public = EndEntityCert::try_from(certificate).map(|it| it.subject_public_key_info());
        public.is_ok_and(|public| key.public_key() == Some(public))
    };
    let Some(leaf) = chain.iter().position(is_its_own) else {
        let cause = match chain
            .iter()
            .find_map(|it| EndEntityCert::try_from(it).err())
        {
            Some(webpki::Error::UnsupportedCertVersion) => {
                "the certificate is of X.509 version 1: issue it with a subjectAltName".into()
            }
            Some(cause) => format!("the certificate cannot be read: {cause}"),
            None => format!(
                "no certificate in it belongs to the key in {}",
                key_file.display()
            ),
        };
        return Err(blame(chain_file, cause));
    };
    let leaf = chain.remove(leaf);
    let date = |at: UnixTime| {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(at.as_secs()))
    };
    let cause = match fault_of_a_client(&leaf) {
        Some(webpki::Error::CertExpired { not_after, .. }) => {
            format!("expired at {}", date(not_after))
        }
        Some(webpki::Error::CertNotValidYet { not_before, .. }) => {
            format!("is not valid until {}", date(not_before))
        }
        _ => {
            chain.insert(0, leaf);
            return Ok(CertifiedKey::new(chain, key));
        }
    };
    Err(blame(chain_file, format!("the certificate {cause}")))
}

/// Whether every server would turn it down, as it is for servers only.
pub(super) fn is_not_for_clients(own: &CertifiedKey) -> bool {
    let fault = own.cert.first().and_then(fault_of_a_client);
    matches!(fault, Some(webpki::Error::RequiredEkuNotFoundContext(_)))
}

/// With no roots to try, verification stops at the certificate's own faults if it has any.
fn fault_of_a_client(certificate: &CertificateDer) -> Option<webpki::Error> {
    let (now, usage) = (UnixTime::now(), KeyUsage::client_auth());
    let certificate = EndEntityCert::try_from(certificate).ok()?;
    (certificate.verify_for_usage(&[], &[], &[], now, usage, None, None)).err()
}
