//! A connection URL. The three databases take one form, with PostgreSQL's names for the TLS settings.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use url::Url;

use super::ExtractError;

/// Has no `Debug`, so that it cannot be logged by accident.
pub struct Connection {
    /// Without the TLS settings.
    pub url: Url,
    pub tls: Tls,
    pub ca_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tls {
    Off,
    /// Unverified, and only if the server offers it.
    Preferred,
    Unverified,
    Verified,
}

impl Connection {
    pub fn parse(text: &str) -> Result<Self, ExtractError> {
        let mut url = Url::parse(text.trim()).map_err(|_| ExtractError::MalformedConnection)?;
        // These mean that part of a password was taken for a host or a database, which errors would then show.
        if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|query| query.contains('@'))
        {
            return Err(ExtractError::MalformedConnection);
        }
        let (mut mode, mut ca_file, mut others) = (None, None, Vec::new());
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode" | "ssl-mode", value)) => mode = Some(value.to_lowercase()),
                Some(("sslrootcert" | "ssl-ca", value)) => ca_file = Some(decoded(value)),
                _ => others.push(pair.to_owned()),
            }
        }
        url.set_query((!others.is_empty()).then(|| others.join("&")).as_deref());
        let mut connection = Self { url, tls: Tls::Verified, ca_file };
        let has_ca = connection.ca_file.is_some();
        connection.tls = match mode.as_deref() {
            None if !has_ca && connection.is_local() => Tls::Off,
            Some("disable" | "disabled") => Tls::Off,
            Some("prefer" | "preferred" | "require" | "required") if has_ca => Tls::Verified,
            Some("prefer" | "preferred") => Tls::Preferred,
            Some("require" | "required") => Tls::Unverified,
            None | Some("verify-ca" | "verify-full" | "verify_ca" | "verify_identity") => Tls::Verified,
            Some(_) => return Err(ExtractError::UnknownTlsMode),
        };
        connection.ca_file.take_if(|path| path == "system");
        Ok(connection)
    }

    /// The error without the password, and with a way out of a failure of TLS.
    pub fn explain(&self, error: ExtractError) -> ExtractError {
        let help = "name the server's authority with sslrootcert=FILE in `connection`, or choose another sslmode";
        error.with_tls_help(help).without(&self.password())
    }

    pub fn host(&self) -> String {
        decoded(self.url.host_str().unwrap_or_default().trim_matches(['[', ']']))
    }

    pub fn user(&self) -> String {
        decoded(self.url.username())
    }

    pub fn password(&self) -> String {
        decoded(self.url.password().unwrap_or_default())
    }

    pub fn database(&self) -> String {
        decoded(self.url.path().trim_start_matches('/'))
    }

    /// On this machine, by loopback or a socket.
    fn is_local(&self) -> bool {
        let is_local = |host: &str| {
            host == "localhost" || host.starts_with('/') || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let in_query = self.url.query_pairs().filter(|(name, _)| name == "host" || name == "hostaddr");
        let hosts = in_query.map(|(_, host)| host.into_owned()).chain([self.host()]).filter(|host| !host.is_empty());
        hosts.collect::<Vec<_>>().iter().flat_map(|hosts| hosts.split(',')).all(is_local)
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::{Connection, Tls};

    #[test]
    fn tls_is_verified_unless_the_server_is_local_or_the_url_says_otherwise() {
        let tls = |url| Connection::parse(url).unwrap().tls;
        assert_eq!(tls("postgres://u:p@db.example/erp"), Tls::Verified);
        assert_eq!(tls("postgres://u:p@localhost/erp?host=db.example"), Tls::Verified);
        assert_eq!(tls("postgres://u:p@127.0.0.1/erp"), Tls::Off);
        assert_eq!(tls("postgres:///erp?host=/run/postgresql"), Tls::Off);
        assert_eq!(tls("mysql://u:p@db.example/erp?ssl-mode=REQUIRED"), Tls::Unverified);
        assert_eq!(tls("mysql://u:p@[::1]/erp?sslmode=require&sslrootcert=ca.pem"), Tls::Verified);
    }

    #[test]
    fn a_password_that_breaks_the_url_is_refused() {
        for url in ["postgres://u:12/34@db/erp", "postgres://u:12#34@db/erp", "postgres://u:1?x@db/erp", "host=db"] {
            assert!(Connection::parse(url).is_err(), "{url}");
        }
        assert_eq!(Connection::parse("mysql://u:p%40%2F@db/erp").unwrap().password(), "p@/");
    }
}
