//! TLS settings for the drivers that take them from us.

use rustls::pki_types::pem::PemObject;
use std::sync::{Arc, LazyLock};

use medal_common::ExtractError;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use crate::certificate::Verifier;
use crate::connection::Tls;

static MACHINE: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
    let is_usable = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
    rustls_native_certs::load_native_certs().certs.into_iter().filter(is_usable).collect()
});

/// The machine's certificates, and those in `ca_file`.
pub fn roots(ca_file: Option<&str>) -> Result<Vec<CertificateDer<'static>>, ExtractError> {
    Ok([ca_file.map(certificates).transpose()?.unwrap_or_default(), MACHINE.clone()].concat())
}

pub fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, ExtractError> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))?;
    if found.is_empty() { Err(unreadable(path, "it holds none")) } else { Ok(found) }
}

/// `identity` is the files of a client certificate and its key.
pub fn config(
    tls: Tls,
    ca_file: Option<&str>,
    identity: Option<&(String, String)>,
    versions: &[&'static rustls::SupportedProtocolVersion],
) -> Result<ClientConfig, ExtractError> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let (mut own, mut all) = (Vec::new(), Vec::new());
    if matches!(tls, Tls::Authority | Tls::Verified) {
        (own, all) = (ca_file.map(certificates).transpose()?.unwrap_or_default(), roots(ca_file)?);
    }
    let verifier = Arc::new(Verifier::new(tls, own, all, provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider)).with_protocol_versions(versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|_| unreadable(key, "it holds no key that is not encrypted"))?;
    // The builder's own way refuses a certificate of version 1, which is for the server to judge.
    let identity = CertifiedKey::new(certificates(certificate)?, provider.key_provider.load_private_key(key)?);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn unreadable(path: &str, cause: impl ToString) -> ExtractError {
    ExtractError::Certificates { path: path.into(), cause: cause.to_string() }
}
