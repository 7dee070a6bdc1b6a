//! A connection URL. The three databases take one form, with PostgreSQL's names for the TLS settings.

use std::net::IpAddr;
use std::time::Duration;

use medal_common::ExtractError;
use percent_encoding::percent_decode_str;
use url::Url;

const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(600);
/// The parameters whose values may hold an `@`.
const FREE_TEXT: [&str; 4] = ["user", "password", "application_name", "options"];

/// Has no `Debug`, so that it cannot be logged by accident.
pub struct Connection {
    /// With only its first host, and without the parameters that have a field here.
    pub url: Url,
    /// Each host with its port. Either may be empty.
    pub hosts: Vec<(String, String)>,
    /// Those that have no field here.
    pub parameters: Vec<Parameter>,
    pub tls: Tls,
    pub ca_file: Option<String>,
    /// The files of a client certificate and its key.
    pub identity: Option<(String, String)>,
    /// How long the server may send nothing.
    pub read_timeout: Option<Duration>,
}

pub struct Parameter {
    /// Its index in the URL, from 1. An error gives this, as a name that is not known could be part of a secret.
    pub number: usize,
    pub name: String,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tls {
    Off,
    /// Unverified, and only if the server offers it.
    Preferred,
    Unverified,
    /// Whatever name the certificate has, if it is from the authority in `ca_file`.
    Authority,
    Verified,
}

impl Connection {
    pub fn parse(text: &str) -> Result<Self, ExtractError> {
        let (mut url, hosts) = with_one_host(text.trim()).ok_or(ExtractError::MalformedConnection)?;
        let (mut mode, mut ca_file, mut certificate, mut key) = (None, None, None, None);
        let (mut read_timeout, mut parameters, mut others) = (Some(DEFAULT_READ_TIMEOUT), Vec::new(), Vec::new());
        for (pair, number) in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()).zip(1..) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            // This means that part of a password was taken for a host or a database, which errors would then show.
            if pair.contains('@') && !FREE_TEXT.contains(&name) {
                return Err(ExtractError::MalformedConnection);
            }
            let parameter = Parameter { number, name: decoded(name), value: decoded(value) };
            match name {
                "sslmode" | "ssl-mode" => mode = Some(parameter.value.to_lowercase()),
                "ssl" | "requiressl" => mode = mode.or(parameter.is_on()?.then(|| "require".into())),
                "sslrootcert" | "ssl-ca" => ca_file = Some(parameter.value),
                "sslcert" | "ssl-cert" => certificate = Some(parameter.value),
                "sslkey" | "ssl-key" => key = Some(parameter.value),
                "read_timeout" => read_timeout = parameter.seconds()?,
                _ => {
                    parameters.push(parameter);
                    others.push(pair.to_owned());
                }
            }
        }
        url.set_query((!others.is_empty()).then(|| others.join("&")).as_deref());
        let identity = certificate.map(|certificate| (certificate.clone(), key.unwrap_or(certificate)));
        let mut connection = Self { url, hosts, parameters, tls: Tls::Verified, ca_file, identity, read_timeout };
        let has_ca = connection.ca_file.is_some();
        connection.ca_file.take_if(|path| path == "system");
        // Anyone can get a certificate from one of the machine's authorities, so with those the name must match.
        let by_authority = if connection.ca_file.is_some() { Tls::Authority } else { Tls::Verified };
        connection.tls = match mode.as_deref() {
            None if !has_ca && connection.identity.is_none() && connection.is_local() => Tls::Off,
            Some("disable" | "disabled") => Tls::Off,
            Some("allow" | "prefer" | "preferred" | "require" | "required") if has_ca => by_authority,
            Some("allow" | "prefer" | "preferred") => Tls::Preferred,
            Some("require" | "required") => Tls::Unverified,
            Some("verify-ca" | "verify_ca") => by_authority,
            None | Some("verify-full" | "verify_identity") => Tls::Verified,
            Some(_) => return Err(ExtractError::UnknownTlsMode),
        };
        Ok(connection)
    }

    /// The error without the password, and with a way out of a failure of TLS.
    pub fn explain(&self, error: ExtractError) -> ExtractError {
        let help = "name the server's authority with sslrootcert=FILE in `connection`, or choose another sslmode";
        error.with_tls_help(help).without(&self.password())
    }

    /// For a driver that cannot try several.
    pub fn only_host(&self) -> Result<String, ExtractError> {
        match self.hosts.as_slice() {
            [(host, _)] if !host.is_empty() => Ok(host.clone()),
            _ => Err(ExtractError::MalformedConnection),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().rfind(|parameter| parameter.name.eq_ignore_ascii_case(name))
    }

    pub fn user(&self) -> String {
        self.parameter("user").map_or_else(|| decoded(self.url.username()), |user| user.value.clone())
    }

    pub fn password(&self) -> String {
        let in_url = || decoded(self.url.password().unwrap_or_default());
        self.parameter("password").map_or_else(in_url, |password| password.value.clone())
    }

    pub fn database(&self) -> String {
        decoded(self.url.path().trim_start_matches('/'))
    }

    /// On this machine, by loopback or a socket.
    fn is_local(&self) -> bool {
        let is_local = |host: &str| {
            host == "localhost" || host.starts_with('/') || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let in_query = self.parameters.iter().filter(|parameter| ["host", "hostaddr"].contains(&&*parameter.name));
        let hosts = in_query.flat_map(|hosts| hosts.value.split(',')).chain(self.hosts.iter().map(|(host, _)| &**host));
        hosts.filter(|host| !host.is_empty()).all(is_local)
    }
}

impl Parameter {
    pub fn is_on(&self) -> Result<bool, ExtractError> {
        match self.value.to_lowercase().as_str() {
            "1" | "on" | "true" | "yes" => Ok(true),
            "0" | "off" | "false" | "no" => Ok(false),
            _ => Err(self.refused("takes true or false")),
        }
    }

    /// Zero means no limit.
    pub fn seconds(&self) -> Result<Option<Duration>, ExtractError> {
        let seconds: u32 = self.value.parse().map_err(|_| self.refused("takes a whole number of seconds"))?;
        Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
    }

    /// Only for a name that is known.
    pub fn refused(&self, why: &'static str) -> ExtractError {
        ExtractError::Parameter { name: self.name.clone(), why }
    }
}

/// A URL has just one host, and PostgreSQL's may have several, or none.
fn with_one_host(text: &str) -> Option<(Url, Vec<(String, String)>)> {
    let (scheme, rest) = text.split_once("://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let with_host = |host: &str| {
        let stand_in = if host.is_empty() || host.starts_with(':') { "localhost" } else { "" };
        let url = Url::parse(&format!("{scheme}://{user}{stand_in}{host}{rest}")).ok()?;
        let name = if stand_in.is_empty() { decoded(url.host_str()?.trim_matches(['[', ']'])) } else { String::new() };
        let port = url.port().map(|port| port.to_string()).unwrap_or_default();
        Some((url, (name, port)))
    };
    let (urls, hosts): (Vec<_>, _) = hosts.split(',').map(with_host).collect::<Option<_>>()?;
    // Either means that part of a password was taken for a host or a database.
    Some((urls.into_iter().next().filter(|url| url.fragment().is_none() && !url.path().contains('@'))?, hosts))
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
        assert_eq!(tls("postgres://u:p@localhost:1,db.example:2/erp"), Tls::Verified);
        assert_eq!(tls("postgres://u:p@127.0.0.1/erp"), Tls::Off);
        assert_eq!(tls("postgres://u@/erp?host=/run/postgresql"), Tls::Off);
        assert_eq!(tls("mysql://u:p@db.example/erp?ssl-mode=REQUIRED"), Tls::Unverified);
        assert_eq!(tls("mysql://u:p@[::1]/erp?sslmode=require&sslrootcert=ca.pem"), Tls::Authority);
        assert_eq!(tls("postgres://u:p@db.example/erp?sslmode=verify-ca&sslrootcert=system"), Tls::Verified);
    }

    #[test]
    fn a_password_that_breaks_the_url_is_refused() {
        for url in ["postgres://u:12/34@db/erp", "postgres://u:12#34@db/erp", "postgres://u:1?x@db/erp", "host=db"] {
            assert!(Connection::parse(url).is_err(), "{url}");
        }
        assert_eq!(Connection::parse("mysql://u:p%40%2F@db/erp").unwrap().password(), "p@/");
    }
}
