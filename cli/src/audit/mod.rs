//! `nave audit`.

mod filter;
mod sheet;

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client, ResourceExt, api::ListParams};
use nave_crds::{Credential, CredentialAuditRecord, audit::CredentialAuditRecordSpec};

use self::filter::{Filter, Wanted};
use crate::{
    api::{self, Pages},
    moment,
    output::{self, List, Syntax, Table},
};

pub const EXAMPLES: &str = "\
Without -n it shows every namespace. Dates are in UTC.

Examples:
  nave audit --credential nave-system/vcenter --since 7d
  nave audit --user alice@example.com -n team-a -o wide
  nave audit --since 2030-01-01 --until 2030-03-31 -o csv > first-quarter.csv";

#[derive(clap::Args)]
pub struct Arguments {
    /// Only what concerns this credential. A name alone means those of every namespace
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = Wanted::read)]
    credential: Option<Wanted>,
    /// Only what this user did
    #[arg(long)]
    user: Option<String>,
    /// From this date, time (RFC 3339) or span ago, such as 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = moment::since)]
    since: Option<Timestamp>,
    /// Up to and including this date, time or span ago
    #[arg(long, value_name = "TIME", value_parser = moment::until)]
    until: Option<Timestamp>,
    /// Print for a script or a spreadsheet, or a table with more columns
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Look in every namespace, even with -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Csv,
    Wide,
}

pub async fn run(client: Client, namespace: Option<String>, arguments: Arguments) -> Result<()> {
    let Arguments { mut credential, user, since, until, output, all_namespaces } = arguments;
    ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is later than --until");
    if let Some(wanted) = credential.as_mut().filter(|wanted| wanted.is_in_any_namespace) {
        let named = api::named(&wanted.name);
        let existing = api::list_if_allowed(&Api::<Credential>::all(client.clone()), named).await?;
        let own = existing.iter().flatten().filter(|credential| !credential.spec.is_granted_copy());
        wanted.namespaces.extend(own.filter_map(Credential::namespace));
    }
    let mut filter = Filter { credential, user, namespace: namespace.filter(|_| !all_namespaces), since, until };
    let choice = ListParams { field_selector: filter.field_selector(), ..Default::default() };
    let mut pages = Pages::new(&Api::<CredentialAuditRecord>::all(client), choice);
    let mut printer = Printer::new(output);
    // A record's name begins with its time, so the pages come in order.
    while let Some(mut page) = pages.next().await.context("cannot list the audit records")? {
        if !page.is_empty() && page.iter().all(|record| filter.is_too_late(&record.spec)) {
            break;
        }
        page.retain(|record| filter.admits(&record.spec));
        page.sort_by_key(|record| record.spec.time.0);
        if !page.is_empty() {
            output::print(&printer.page(&page)?)?;
        }
    }
    printer.end()
}

enum Printer {
    Table { table: Table, is_begun: bool },
    List(List),
    Sheet { is_begun: bool },
}

impl Printer {
    fn new(format: Option<Format>) -> Self {
        let is_wide = format == Some(Format::Wide);
        let always = ["TIME", "USER", "ACTION", "OUTCOME", "OBJECT", "CREDENTIALS"].map(|heading| (heading, true));
        let wide = ["NAMESPACES", "GROUPS", "IMPERSONATOR", "MESSAGE"].map(|heading| (heading, is_wide));
        match format {
            Some(Format::Json) => Self::List(List::new(Syntax::Json)),
            Some(Format::Yaml) => Self::List(List::new(Syntax::Yaml)),
            Some(Format::Csv) => Self::Sheet { is_begun: false },
            Some(Format::Wide) | None => {
                Self::Table { table: Table::new(&[&always[..], &wide].concat()), is_begun: false }
            }
        }
    }

    fn page(&mut self, records: &[CredentialAuditRecord]) -> Result<String> {
        match self {
            Self::Table { table, is_begun } => {
                *is_begun = true;
                records.iter().for_each(|record| table.add(row(&record.spec)));
                Ok(table.take())
            }
            Self::List(list) => records.iter().map(|record| list.item(record)).collect(),
            Self::Sheet { is_begun } => {
                sheet::render(records, !std::mem::replace(is_begun, true), std::io::stdout().is_terminal())
            }
        }
    }

    fn end(mut self) -> Result<()> {
        match &self {
            Self::Table { is_begun: false, .. } => output::note("No audit record matches."),
            Self::Table { .. } => {}
            Self::List(list) => output::print(list.end())?,
            Self::Sheet { .. } => output::print(&self.page(&[])?)?,
        }
        Ok(())
    }
}

fn row(record: &CredentialAuditRecordSpec) -> [String; 10] {
    let object = &record.object;
    let path: Vec<&str> =
        object.namespace.as_deref().into_iter().chain([object.name.as_deref().unwrap_or("*")]).collect();
    [
        format!("{:.0}", record.time.0),
        record.user.clone(),
        format!("{:?}", record.action),
        format!("{:?}", record.outcome),
        format!("{}/{}", object.kind, path.join("/")),
        record.credentials.join(","),
        record.namespaces.join(","),
        record.groups.join(","),
        record.impersonator.clone().unwrap_or_default(),
        record.message.clone().unwrap_or_default(),
    ]
}
