//! Certificates that OpenSSL makes in the ways that PostgreSQL's manual shows.

use rustls::pki_types::pem::PemObject;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ALL_VERSIONS, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::setting;
use crate::connection::Tls;
use crate::tls;

const MAKE: &str = r#"
    set -e
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    own() { openssl req -x509 $key -subj /CN=$2 -keyout $1.key -out $1.pem; }
    issued() {
        name=$1 by=$2
        shift 2
        openssl req -new $key -subj /CN=db.example -keyout $name.key |
            openssl x509 -req -CA $by.pem -CAkey $by.key -out $name.pem "$@"
    }
    echo basicConstraints=CA:FALSE >leaf.cnf
    echo 'subjectAltName=DNS:*.other.example' >named.cnf
    own own db.example; own root root; own impostor root
    issued plain root; issued leaf root -extfile leaf.cnf; issued named root -extfile named.cnf
    issued expired root -days -1; issued forged impostor; issued below_leaf leaf
"#;

/// The client always offers a certificate, which the server does not ask for.
async fn handshake(folder: &Path, server: &str, tls: Tls, trusted: &str, host: &'static str) -> [bool; 2] {
    let file = |name: &str, kind: &str| folder.join(format!("{name}.{kind}")).display().to_string();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_file(file(server, "key")).unwrap());
    let identity = CertifiedKey::new(tls::certificates(&file(server, "pem")).unwrap(), key.unwrap());
    let serving = ServerConfig::builder_with_provider(provider).with_protocol_versions(ALL_VERSIONS).unwrap();
    let serving = serving.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    let (acceptor, mut accepted) = (TlsAcceptor::from(Arc::new(serving)), [false; 2]);
    for (version, accepted) in ALL_VERSIONS.iter().zip(&mut accepted) {
        let own = (file("plain", "pem"), file("plain", "key"));
        let config = tls::config(tls, Some(&file(trusted, "pem")), Some(&own), &[version]).unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let connecting = TlsConnector::from(Arc::new(config)).connect(host.try_into().unwrap(), near);
        *accepted = tokio::join!(connecting, acceptor.accept(far)).0.is_ok();
    }
    accepted
}

#[tokio::test]
async fn a_certificate_is_judged_as_psql_judges_it() {
    // Where the servers run, OpenSSL is installed.
    let Some(_) = setting("MEDAL_TEST_CA") else { return };
    let folder = tempfile::tempdir().unwrap();
    let made = Command::new("sh").args(["-c", MAKE]).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let cases = [
        ("own", Tls::Verified, "own", "db.example", true),
        ("own", Tls::Verified, "own", "other.example", false),
        ("own", Tls::Authority, "own", "other.example", true),
        ("own", Tls::Authority, "root", "db.example", false),
        ("plain", Tls::Unverified, "own", "other.example", true),
        ("plain", Tls::Verified, "root", "DB.example", true),
        ("plain", Tls::Verified, "root", "other.example", false),
        ("leaf", Tls::Verified, "root", "db.example", true),
        ("leaf", Tls::Authority, "root", "other.example", true),
        ("leaf", Tls::Authority, "own", "db.example", false),
        ("named", Tls::Verified, "root", "a.other.example", true),
        ("named", Tls::Verified, "root", "a.b.other.example", false),
        ("named", Tls::Verified, "root", "db.example", false),
        ("expired", Tls::Authority, "root", "db.example", false),
        ("forged", Tls::Authority, "root", "db.example", false),
        ("below_leaf", Tls::Authority, "leaf", "db.example", false),
    ];
    for (server, tls, trusted, host, is_accepted) in cases {
        let accepted = handshake(folder.path(), server, tls, trusted, host).await;
        assert_eq!(accepted, [is_accepted; 2], "{server} as {host}, {tls:?} by {trusted}");
    }
}
