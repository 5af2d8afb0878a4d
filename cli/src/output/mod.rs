//! What commands print: results on standard output, notes on standard error. Stored text is never trusted.

mod document;
mod table;
mod text;

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result, anyhow};
use nave_common::process::one_line;

pub use self::{
    document::{List, Syntax},
    table::Table,
    text::{count, printable},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

/// The flag `-o`.
#[derive(clap::Args)]
pub struct Output {
    /// Print for a script, or a table with more columns
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

impl Output {
    /// None means a table.
    pub fn syntax(&self) -> Option<Syntax> {
        match self.output? {
            Format::Json => Some(Syntax::Json),
            Format::Yaml => Some(Syntax::Yaml),
            Format::Wide => None,
        }
    }

    pub fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }
}

/// The flag `--dry-run`, and its `-o`.
#[derive(clap::Args)]
pub struct DryRun {
    /// Change nothing, and print what would be stored, but never a secret
    #[arg(long)]
    dry_run: bool,
    /// How --dry-run prints [default: yaml]
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Syntax>,
}

impl DryRun {
    /// None means that the change is meant.
    pub fn syntax(&self) -> Option<Syntax> {
        self.dry_run.then(|| self.output.unwrap_or(Syntax::Yaml))
    }
}

/// The flag `-A`.
#[derive(clap::Args)]
pub struct Scope {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

#[derive(Debug)]
struct NobodyReads;

impl std::fmt::Display for NobodyReads {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for NobodyReads {}

/// Prints text as it is. On a closed pipe it fails, which ends the command, and [`finish`] takes that as success.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(NobodyReads.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// Reports a change. A reader that has left must not stop the work halfway, so this cannot fail.
pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stdout(), "{}", printable(line.as_ref()));
}

/// Progress or advice, on standard error.
pub fn note(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
}

pub fn warn(line: impl AsRef<str>) {
    note(format!("Warning: {}", line.as_ref()));
}

/// The outcome of a command that prints through this module. An error can hold stored text too.
pub fn finish(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if !error.is::<NobodyReads>() => Err(anyhow!(printable(&one_line(&error)))),
        _ => Ok(()),
    }
}
