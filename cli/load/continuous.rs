//! `medal run --continuous`: one run after another, each under the plan that is then deployed.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use medal_plan::TableName;
use medal_runtime::{Lake, Report, Staged, Status};
use miette::IntoDiagnostic;
use tokio::time::Instant;

use super::progress::Display;
use super::run::Args;
use crate::output::note;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Each recorded run is dated a whole second after the last, so faster ones would take the lake into the future.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(lake: Lake, args: &Args) -> miette::Result<ExitCode> {
    if lake.id().is_none() {
        return super::execute(&lake, args.request(&lake).await?, &args.writing).await;
    }
    let mut stop = std::pin::pin!(super::stop_signal());
    let (mut batches, mut pause) = (Batches::default(), args.interval);
    loop {
        let started = Instant::now();
        let staged = tokio::select! {
            biased;
            () = &mut stop => return Ok(ExitCode::SUCCESS),
            staged = batches.stage(&lake, args) => staged,
        };
        // A signal that comes from here on waits for the commit.
        pause = match async { batches.finish(staged?, args).await }.await {
            Ok(true) => args.interval.max(SHORTEST_PAUSE),
            Ok(false) => args.interval,
            Err(error) => {
                note(format_args!("{error:?}"));
                longer(pause)
            }
        };
        tokio::select! {
            biased;
            () = &mut stop => return Ok(ExitCode::SUCCESS),
            () = tokio::time::sleep(pause.saturating_sub(started.elapsed())) => {}
        }
    }
}

/// What one batch hands on to the next.
#[derive(Default)]
struct Batches {
    failures: Failures,
    /// The held arrivals that were last shown.
    held: Option<Vec<i64>>,
    /// The code and count of each warning on landing that was last shown.
    warned: Vec<(String, u64)>,
    /// The next batch's number, unless another command commits first.
    next_run: u64,
}

impl Batches {
    async fn stage(&self, lake: &Lake, args: &Args) -> miette::Result<Staged> {
        let mut request = args.request(&lake.reopen().await.into_diagnostic()?).await?;
        request.skip = self.failures.resting().collect();
        lake.stage(request, Arc::new(Display::new(args.writing.log_format))).await.into_diagnostic()
    }

    /// False for a batch that is neither recorded nor shown: it found nothing, or only what was already told.
    async fn finish(&mut self, staged: Staged, args: &Args) -> miette::Result<bool> {
        let report = staged.report();
        if report.run != self.next_run {
            // The other command, such as a deployment, may have mended them.
            self.failures = Failures::default();
        }
        self.failures.update(report, args.interval);
        let held = Some(report.held.iter().map(|arrival| arrival.id).collect());
        let warned = report.landing_warnings().map(|warning| (warning.code.clone(), warning.count)).collect();
        let is_news = !staged.is_idle() || report.has_failures() || held != self.held || warned != self.warned;
        (self.held, self.warned, self.next_run) = (held, warned, report.run + u64::from(is_news));
        if is_news {
            super::finish(staged, &args.writing).await?;
        }
        Ok(is_news)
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
            let rest = match (step.status, earlier.get(&step.table)) {
                (Status::Failed, last) => (Instant::now(), longer(last.map_or(interval, |(_, pause)| *pause))),
                (Status::Waiting, Some(last)) => *last,
                _ => continue,
            };
            self.0.insert(step.table.clone(), rest);
        }
    }
}
