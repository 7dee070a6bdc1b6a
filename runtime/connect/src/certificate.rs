//! Judges a server's certificate.
//!
//! The web's rules refuse what PostgreSQL's manual tells people to make: a certificate of version 1, one that is its own
//! authority, and one whose only name is its common name. These pass here, but only on the word of the user's own file.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::Encode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

use crate::connection::Tls;

#[derive(Debug)]
pub struct Verifier {
    tls: Tls,
    /// From the user's file.
    own: Vec<Certificate>,
    own_roots: RootCertStore,
    all_roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        tls: Tls,
        own: Vec<CertificateDer<'static>>,
        all: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let parsed = own.iter().filter_map(|own| Certificate::from_der(own).ok()).collect();
        let [own_roots, all_roots] = [own, all].map(|certificates| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates);
            roots
        });
        Self { tls, own: parsed, own_roots, all_roots, algorithms }
    }

    /// For a certificate whose form the web's rules refuse: it is in the user's file, or its issuer is.
    fn check_directly(&self, certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
        let is_current = |certificate: &Certificate| {
            let validity = certificate.tbs_certificate.validity;
            let [from, until] = [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
            (from..=until).contains(&now.as_secs())
        };
        let signed = certificate.tbs_certificate.to_der().map_err(badly_encoded)?;
        let algorithm = certificate.signature_algorithm.to_der().map_err(badly_encoded)?;
        let algorithms = self.algorithms.all.iter().filter(|known| algorithm.ends_with(&known.signature_alg_id()));
        let issued_it = |issuer: &Certificate| {
            issuer.tbs_certificate.subject == certificate.tbs_certificate.issuer
                && is_authority_or_version_1(issuer)
                && is_current(issuer)
                && issuer.tbs_certificate.filter::<NameConstraints>().next().is_none()
                && has_signed(issuer, &signed, certificate.signature.raw_bytes(), algorithms.clone())
        };
        if !self.own.iter().any(|own| own == certificate || issued_it(own)) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        if is_current(certificate) { Ok(()) } else { Err(CertificateError::Expired.into()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        sent: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !matches!(self.tls, Tls::Authority | Tls::Verified) {
            return Ok(ServerCertVerified::assertion());
        }
        let chains_to = |roots| {
            let parsed = ParsedCertificate::try_from(sent)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)
        };
        let by_the_web = chains_to(&self.all_roots).and_then(|()| verify_server_name(&sent.try_into()?, name));
        let Err(refusal) = by_the_web else { return Ok(ServerCertVerified::assertion()) };
        let certificate = Certificate::from_der(sent).map_err(|_| refusal.clone())?;
        if is_authority_or_version_1(&certificate) || self.own.contains(&certificate) {
            self.check_directly(&certificate, now)?;
        } else {
            chains_to(&self.own_roots).map_err(|_| refusal)?;
        }
        if self.tls == Tls::Authority || has_name(&certificate, name) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(CertificateError::NotValidForNameContext {
            expected: name.to_owned(),
            presented: names(&certificate, name),
        }
        .into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = Certificate::from_der(certificate).map_err(badly_encoded)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        match has_signed(&certificate, message, signature.signature(), of_scheme.flat_map(|(_, known)| *known)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = Certificate::from_der(certificate).map_err(badly_encoded)?;
        let key = certificate.tbs_certificate.subject_public_key_info.to_der().map_err(badly_encoded)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_authority_or_version_1(certificate: &Certificate) -> bool {
    let constraints = certificate.tbs_certificate.get::<BasicConstraints>();
    certificate.tbs_certificate.version == Version::V1 || matches!(constraints, Ok(Some((_, own))) if own.ca)
}

fn has_signed<'a>(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let kind = key.algorithm.to_der().unwrap_or_default();
    let mut fitting = algorithms.filter(|algorithm| kind.ends_with(&algorithm.public_key_alg_id()));
    fitting.any(|algorithm| algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
}

fn has_name(certificate: &Certificate, wanted: &ServerName) -> bool {
    let host = wanted.to_str();
    let domain = host.split_once('.').map(|(_, domain)| domain).filter(|_| matches!(wanted, ServerName::DnsName(_)));
    names(certificate, wanted).iter().any(|name| match name.strip_prefix("*.") {
        Some(any_in) => domain.is_some_and(|domain| domain.eq_ignore_ascii_case(any_in)),
        None => name.eq_ignore_ascii_case(&host),
    })
}

/// As in libpq, the common name counts only if there is no alternative name of the kind that is wanted.
fn names(certificate: &Certificate, wanted: &ServerName) -> Vec<String> {
    let Ok(alternatives) = certificate.tbs_certificate.get::<SubjectAltName>() else { return Vec::new() };
    let (mut hosts, mut addresses) = (Vec::new(), Vec::new());
    for name in alternatives.map(|(_, names)| names.0).unwrap_or_default() {
        match name {
            GeneralName::DnsName(host) => hosts.push(host.to_string()),
            GeneralName::IpAddress(bytes) => {
                let short = <[u8; 4]>::try_from(bytes.as_bytes()).map(std::net::IpAddr::from);
                let address = short.or(<[u8; 16]>::try_from(bytes.as_bytes()).map(std::net::IpAddr::from));
                addresses.extend(address.map(|address| address.to_string()));
            }
            _ => {}
        }
    }
    let has_none = if matches!(wanted, ServerName::DnsName(_)) { hosts.is_empty() } else { addresses.is_empty() };
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common = attributes.find(|attribute| has_none && attribute.oid == COMMON_NAME);
    let common = common.map(|name| String::from_utf8_lossy(name.value.value()).into_owned());
    hosts.into_iter().chain(addresses).chain(common).collect()
}

fn badly_encoded(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
