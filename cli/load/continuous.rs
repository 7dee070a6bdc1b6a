//! `medal run --continuous`: one run after another, each under the plan that is then deployed.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use medal_plan::TableName;
use medal_runtime::{Lake, Report, Status};
use miette::IntoDiagnostic;
use tokio::time::Instant;

use super::progress::Display;
use super::run::Args;
use crate::output::note;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(lake: Lake, args: &Args) -> miette::Result<ExitCode> {
    if lake.id().is_none() {
        return super::execute(&lake, args.request(&lake).await?, &args.writing).await;
    }
    let (mut stop, mut failures) = (std::pin::pin!(super::stop_signal()), Failures::default());
    let (mut pause, mut said) = (args.interval, None);
    loop {
        let started = Instant::now();
        let staging = async {
            let mut request = args.request(&lake.reopen().await.into_diagnostic()?).await?;
            request.skip = failures.resting().collect();
            lake.stage(request, Arc::new(Display::new(args.writing.log_format))).await.into_diagnostic()
        };
        let staged = tokio::select! {
            biased;
            () = &mut stop => return Ok(ExitCode::SUCCESS),
            staged = staging => staged,
        };
        let outcome = match staged {
            Ok(staged) => {
                failures.update(staged.report(), args.interval);
                // A batch that finds nothing, or only the holds that were already told, is neither recorded nor shown.
                let held: Option<Vec<i64>> = Some(staged.report().held.iter().map(|arrival| arrival.id).collect());
                let is_news = !staged.is_idle()
                    || staged.report().has_failures()
                    || std::mem::replace(&mut said, held.clone()) != held;
                if is_news { super::finish(staged, &args.writing).await.map(drop) } else { Ok(()) }
            }
            Err(error) => Err(error),
        };
        pause = outcome.map_or_else(
            |error| {
                note(format_args!("{error:?}"));
                longer(pause)
            },
            |()| args.interval,
        );
        tokio::select! {
            biased;
            () = &mut stop => return Ok(ExitCode::SUCCESS),
            () = tokio::time::sleep(pause.saturating_sub(started.elapsed())) => {}
        }
    }
}

fn longer(pause: Duration) -> Duration {
    pause.saturating_mul(2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(pause)
}

/// Each failing table rests for twice as long as the last time, while the others go on.
#[derive(Default)]
struct Failures(BTreeMap<TableName, (Instant, Duration)>);

impl Failures {
    fn resting(&self) -> impl Iterator<Item = TableName> {
        self.0.iter().filter(|(_, (failed, pause))| failed.elapsed() < *pause).map(|(table, _)| table.clone())
    }

    fn update(&mut self, report: &Report, interval: Duration) {
        let earlier = std::mem::take(&mut self.0);
        for step in &report.steps {
            match (step.status, earlier.get(&step.table)) {
                (Status::Failed, last) => self
                    .0
                    .insert(step.table.clone(), (Instant::now(), longer(last.map_or(interval, |(_, pause)| *pause)))),
                (Status::Waiting, Some(last)) => self.0.insert(step.table.clone(), *last),
                _ => None,
            };
        }
    }
}
