//! Writing to standard output and standard error, either of which may be a pipe that its reader has closed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use miette::{IntoDiagnostic, MietteHandlerOpts, WrapErr};

pub fn install_hooks() {
    // Off a terminal, lines stay whole so that a log can be searched. No other hook can be set this early.
    let _ = miette::set_hook(Box::new(|_| {
        let options = MietteHandlerOpts::new().wrap_lines(io::stderr().is_terminal()).break_words(false);
        Box::new(options.context_lines(1).build())
    }));
}

/// Writes a result to standard output, as it is. A reader that has stopped reading is no error.
pub fn print(text: impl Display) -> miette::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.into_diagnostic().wrap_err("cannot write to standard output"),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Writes a file, and the folders that lead to it.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) -> miette::Result<()> {
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, content));
    written.into_diagnostic().wrap_err_with(|| format!("cannot write {}", path.display()))
}

/// `1 table`, `2 tables`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
