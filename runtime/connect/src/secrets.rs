//! `${env:NAME}`, resolved at the last moment.

use medal_common::ExtractError;

/// Replaces each `${env:NAME}` with that variable's value, which is itself taken as it is.
pub fn resolve_secrets(text: &str) -> Result<String, ExtractError> {
    resolve(text, |name| std::env::var(name).ok())
}

fn resolve(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, ExtractError> {
    let (mut resolved, mut rest) = (String::new(), text);
    while let Some((before, reference)) = rest.split_once("${env:")
        && let Some((name, after)) = reference.split_once('}')
    {
        resolved += before;
        resolved += &variable(name).ok_or_else(|| ExtractError::UnsetVariable(name.into()))?;
        rest = after;
    }
    Ok(resolved + rest)
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn a_value_is_not_resolved_again() {
        let variable = |name: &str| (name == "A").then(|| "${env:B}".to_owned());
        assert_eq!(resolve("x${env:A}y${env:A}", variable).unwrap(), "x${env:B}y${env:B}");
        assert!(resolve("${env:B}", variable).unwrap_err().to_string().contains("variable B is not set"));
    }
}
