//! Sizes as people write them.

/// Units count in powers of 1,024, as Spark's and Docker's do.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    const HELP: &str = "write a size with a unit, such as 512MB or 2GB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).ok_or(HELP)?);
    let power = match unit.to_ascii_lowercase().as_str() {
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return Err(HELP),
    };
    let size = number.trim().parse::<f64>().map_err(|_| HELP)? * 1024_f64.powi(power);
    if size >= 1.0 { Ok(size as usize) } else { Err(HELP) }
}
