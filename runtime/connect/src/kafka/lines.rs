//! Messages as lines of JSON.

use base64::prelude::BASE64_STANDARD;
use base64::prelude::Engine;
use serde::de::IgnoredAny;

/// A schema registry's serializer puts a zero and the schema's id before the JSON.
pub fn without_schema_id(bytes: &[u8]) -> &[u8] {
    match bytes {
        [0, _, _, _, _, json @ ..] if json.starts_with(b"{") => json,
        _ => bytes,
    }
}

/// What is not a JSON object becomes a JSON string, which is quarantined alone and cannot harm its neighbours.
pub fn line(value: &[u8]) -> String {
    match std::str::from_utf8(without_schema_id(value)).map(str::trim) {
        Ok(text) if text == "null" || text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            text.replace(['\n', '\r'], " ")
        }
        Ok(text) => serde_json::Value::from(text).to_string(),
        Err(_) => format!("\"base64:{}\"", BASE64_STANDARD.encode(value)),
    }
}
