//! The URL parameters of Microsoft's drivers, under their JDBC, ODBC and Go names.

use medal_common::ExtractError;
use tiberius::{AuthMethod, Config, EncryptionLevel};

use crate::connection::{Connection, Tls};

pub fn config(connection: &Connection) -> Result<Config, ExtractError> {
    let mut config = Config::new();
    config.host(connection.only_host()?);
    config.port(connection.url.port().unwrap_or(1433));
    config.database(connection.database());
    config.application_name("medal");
    config.authentication(AuthMethod::sql_server(connection.user(), connection.password()));
    config.command_timeout(None);
    // The server cuts a value to its column's length even in the middle of a character.
    config.lossy_utf16_decoding(true);
    let (mut encrypts, mut trusts_any) = (None, None);
    for parameter in &connection.parameters {
        let value = parameter.value.to_lowercase();
        match (parameter.name.to_lowercase().replace([' ', '+', '_'], "").as_str(), value.as_str()) {
            ("encrypt", "strict" | "mandatory") => encrypts = Some(EncryptionLevel::Required),
            ("encrypt", "disable") => encrypts = Some(EncryptionLevel::NotSupported),
            ("encrypt", _) if value != "optional" && parameter.is_on()? => {
                encrypts = Some(EncryptionLevel::Required);
            }
            ("encrypt", _) => encrypts = Some(EncryptionLevel::Off),
            ("trustservercertificate", _) => trusts_any = Some(parameter.is_on()?),
            ("hostnameincertificate", _) => config.hostname_in_certificate(&parameter.value),
            ("database" | "databasename" | "initialcatalog", _) => config.database(&parameter.value),
            ("applicationintent", "readonly" | "readwrite") => config.readonly(value == "readonly"),
            ("applicationintent", _) => return Err(parameter.refused("takes ReadOnly or ReadWrite")),
            ("app" | "appname" | "applicationname", _) => config.application_name(&parameter.value),
            ("user" | "password" | "driver" | "multisubnetfailover" | "connectiontimeout" | "logintimeout", _) => {}
            ("instance" | "instancename", _) => return Err(parameter.refused("cannot be looked up: give its port")),
            ("authentication", "sqlpassword") => {}
            ("authentication" | "integratedsecurity" | "trustedconnection", _) if parameter.is_on().unwrap_or(true) => {
                return Err(parameter.refused("asks for a login that medal cannot do: give a user and a password"));
            }
            ("integratedsecurity" | "trustedconnection", _) => {}
            _ => return Err(ExtractError::UnknownParameter(parameter.number)),
        }
    }
    let by_mode = if connection.tls == Tls::Off { EncryptionLevel::Off } else { EncryptionLevel::Required };
    config.encryption(encrypts.unwrap_or(by_mode));
    let verifies = match encrypts {
        Some(EncryptionLevel::Required) if connection.tls == Tls::Off => true,
        Some(EncryptionLevel::Off) => false,
        _ => matches!(connection.tls, Tls::Authority | Tls::Verified),
    };
    match &connection.ca_file {
        _ if trusts_any.unwrap_or(!verifies) => config.trust_cert(),
        Some(path) => config.trust_cert_ca(path),
        None => {}
    }
    if let Some((certificate, key)) = &connection.identity {
        config.client_certificate(certificate, key);
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(parameters: &str) -> Result<Config, ExtractError> {
        config(&Connection::parse(&format!("sqlserver://u:p@db.example?{parameters}"))?)
    }

    #[test]
    fn the_parameters_of_other_drivers_are_understood() {
        let shown = |parameters| format!("{:?}", with(parameters).unwrap());
        let usual = shown("database=erp&Encrypt=yes&TrustServerCertificate=true&ApplicationIntent=ReadOnly&app+name=x");
        for setting in [r#"database: Some("erp")"#, "encryption: Required", "bypass: true", "readonly: true"] {
            assert!(usual.contains(setting), "no {setting} in {usual}");
        }
        assert!(shown("encrypt=true&driver=ODBC+Driver+18+for+SQL+Server").contains("bypass: false"));
        assert!(shown("encrypt=false").contains("encryption: Off"));
        assert!(with("encrypt=perhaps").unwrap_err().to_string().contains("`encrypt` in `connection` takes true"));
        assert!(with("encrypt=true&what=1").unwrap_err().to_string().contains("parameter 2"));
    }

    #[test]
    fn half_a_character_does_not_fail_the_table() {
        assert!(with("").unwrap().get_lossy_utf16_decoding());
    }
}
