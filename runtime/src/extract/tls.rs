//! TLS settings for the drivers that take them from us.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::ExtractError;

/// The machine's certificates, and those in `ca_file`.
pub fn roots(ca_file: Option<&str>) -> Result<Vec<CertificateDer<'static>>, ExtractError> {
    static MACHINE: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
        let is_usable = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
        rustls_native_certs::load_native_certs().certs.into_iter().filter(is_usable).collect()
    });
    let Some(path) = ca_file else { return Ok(MACHINE.clone()) };
    let unreadable = |cause: String| ExtractError::Certificates { path: path.into(), cause };
    let own: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(error.to_string()))?;
    if own.is_empty() { Err(unreadable("it holds none".into())) } else { Ok([own, MACHINE.clone()].concat()) }
}

pub fn verified(ca_file: Option<&str>) -> Result<ClientConfig, ExtractError> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots(ca_file)?);
    Ok(builder()?.with_root_certificates(store).with_no_client_auth())
}

/// Encrypts, and accepts any certificate: what `sslmode=require` means.
pub fn unverified() -> Result<ClientConfig, ExtractError> {
    let verifier = AnyCertificate(aws_lc_rs::default_provider().signature_verification_algorithms);
    Ok(builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

fn builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider())).with_safe_default_protocol_versions()
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
