//! A show: targets on the display, the source's events in a recording, and the labels of what was shown whole.

use std::path::Path;
use std::time::{Duration, Instant};

use goldeye_events::{Segments, TriggerRule};
use goldeye_io::progress::{Progress, Task, Unit};
use goldeye_lab::stimulus::{self, Batch, Manifest, Screen, Stimulus};
use goldeye_proto::{SourceKind, SourceState};

use super::handle::Live;
use super::recorder::Conditions;
use super::refusal::Refusal;
use crate::display::{BATCH, Evidence, Hold, Ledger, MAX_TARGETS, ShowPlan, ShowResult};
use crate::recorder;
use crate::sync::lock;

const POLL: Duration = Duration::from_millis(50);
/// The light of the idle targets has left a screen, a camera and its cable after this many polls.
const SETTLING_POLLS: usize = 4;

fn not_now(cause: impl ToString) -> Refusal {
    Refusal::NotNow(cause.to_string())
}

fn failed(error: impl Into<anyhow::Error>) -> Refusal {
    Refusal::Failed(format!("{:#}", error.into()))
}

impl Live {
    /// Returns when each target has been shown whole and recorded. If it fails or is interrupted, it leaves no file.
    pub fn show(&self, plan: &ShowPlan, progress: &dyn Progress) -> Result<ShowResult, Refusal> {
        self.check_show(plan.targets.len(), plan.field_mm)?;
        let hold = self.display.hold().ok_or_else(|| not_now("targets are being shown already"))?;
        std::fs::create_dir_all(&plan.folder).map_err(failed)?;
        let recording = plan.folder.join(BATCH).with_extension("raw");
        recorder::check_free(&recording, false).map_err(failed)?;
        let task = progress.task("showing", Some(plan.targets.len() as u64), Unit::Items("targets"));
        let shown = self.record_show(plan, &hold, &recording, &*task).and_then(|()| {
            let (stimulus, labels, repeats) = hold.ledger(|ledger| self.describe_show(plan, ledger))?;
            stimulus.describe(&plan.targets, &labels).map_err(failed)?;
            Ok((stimulus.manifest.frame_us, repeats))
        });
        if shown.is_err() {
            // Whichever of them had not been made is no fault.
            ["raw", "json", "bias"]
                .iter()
                .for_each(|end| drop(std::fs::remove_file(recording.with_extension(end))));
        }
        let (frame_us, repeats) = shown?;
        Ok(ShowResult { repeats, frame_us })
    }

    /// Fails if a show of so many targets could not start now.
    pub fn check_show(&self, count: usize, field_mm: Option<f64>) -> Result<(), Refusal> {
        if !(1..=MAX_TARGETS).contains(&count) {
            return Err(Refusal::Invalid(format!("a show takes 1 to {MAX_TARGETS} targets, not {count}")));
        }
        if field_mm.is_some_and(|mm| !(0.01..=10_000.0).contains(&mm)) {
            return Err(Refusal::Invalid("the field must be from 0.01 to 10000 mm".into()));
        }
        if matches!(self.kind, SourceKind::File | SourceKind::Pipe) {
            return Err(not_now("a recording cannot be shown targets; serve a camera or the virtual bench"));
        }
        if lock(&self.board).state == SourceState::Retrying {
            return Err(not_now("no camera is open; see the status"));
        }
        if !self.display.status().ready {
            return Err(not_now(
                "no screen is playing; open /display on the screen behind the medium, and start it",
            ));
        }
        Ok(())
    }

    fn record_show(&self, plan: &ShowPlan, hold: &Hold, path: &Path, task: &dyn Task) -> Result<(), Refusal> {
        let wait = |done: u64| {
            task.advance(done).map_err(not_now)?;
            std::thread::sleep(POLL);
            if self.is_stopping() { Err(not_now("the daemon is stopping")) } else { Ok(()) }
        };
        while !hold.is_dark() {
            wait(0)?;
        }
        (0..SETTLING_POLLS).try_for_each(|_| wait(0))?;

        let segments = Segments::Marker { frames: self.display.layout.frames };
        let trigger = TriggerRule { segments, ..TriggerRule::default() };
        let recorder = self.recorder.record_aside(path, &Conditions { trigger, ..self.conditions() })?;
        hold.begin(Ledger::new(plan.targets.clone(), plan.seed));
        let mut counted = 0;
        while !hold.ledger(|ledger| ledger.is_whole()) {
            let recorder::Progress { markers, edges, done, error, .. } = recorder.tap().progress();
            if done {
                return Err(
                    error.map_or_else(|| not_now("the camera was lost during the show"), Refusal::Failed)
                );
            }
            let evidence = Evidence { markers: &markers, edges };
            let kept =
                hold.ledger(|ledger| ledger.judge(&evidence, Instant::now()).map(|()| ledger.kept().len()));
            // A show that has started again counts on when it has caught up.
            let more = kept.map_err(not_now)?.saturating_sub(counted);
            counted += more;
            wait(more as u64)?;
        }
        recorder.finish().error.map_or(Ok(()), |error| Err(Refusal::Failed(error)))
    }

    /// The stimulus that was shown, its labels, and how many showings have none.
    fn describe_show(&self, plan: &ShowPlan, ledger: &Ledger) -> Result<(Stimulus, String, usize), Refusal> {
        let layout = &self.display.layout;
        let field_mm =
            plan.field_mm.filter(|_| self.kind != SourceKind::Bench).unwrap_or(layout.screen.field_mm);
        let manifest = Manifest {
            version: stimulus::VERSION,
            pattern: layout.pattern,
            screen: Screen { field_mm, ..layout.screen },
            tile: plan.tile,
            frames: layout.frames,
            frame_us: ledger.frame_us().ok_or_else(|| not_now("nothing was shown"))?,
            markers: true,
            seed: plan.seed,
            batches: vec![Batch { name: BATCH.into(), first_target: 0, segments: ledger.showings() }],
        };
        let mut labels = String::new();
        for (segment, target, frames) in ledger.kept() {
            stimulus::write_labels(&mut labels, &layout.screen, segment, target, frames);
        }
        let repeats = ledger.showings() - ledger.kept().len();
        Ok((Stimulus { folder: plan.folder.clone(), manifest }, labels, repeats))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use goldeye_io::progress::{Interrupted, Silent};
    use goldeye_lab::RecipeChanges;
    use goldeye_lab::dataset::Purpose;
    use goldeye_optics::{Rig, Settings, Targets, TriggerLine, TriggerPattern, Wiring};
    use goldeye_proto::{Figure, Played, PlayerReport};

    use super::super::models::Models;
    use super::super::recorder::LiveRecorder;
    use super::*;
    use crate::config::SourceConfig;

    const TARGETS: usize = 12;

    fn bench(pattern: TriggerPattern) -> Arc<Live> {
        let wiring = Wiring { trigger: TriggerLine { pattern, inverted: false }, ..Wiring::default() };
        let config = SourceConfig { speed: Some(f64::INFINITY), ..SourceConfig::default() };
        let settings = Rig::Lab.apply(Settings::default());
        let plan = super::super::bench::plan(&settings, wiring, &Targets::demo(), 1, &config).unwrap();
        let models = Models {
            history: Default::default(),
            store: None,
            chosen: None,
            engine: goldeye_model::Engine::Spike,
            threads: 1,
            trigger: Default::default(),
        };
        Live::start(plan, models, Duration::MAX, LiveRecorder::new("unused".into(), false), None).unwrap()
    }

    fn plan(folder: &Path) -> ShowPlan {
        let targets = Targets::demo()[..TARGETS].to_vec();
        ShowPlan { targets, tile: Default::default(), seed: 3, field_mm: None, folder: folder.into() }
    }

    /// Plays as the page does, on a clock that drifts. Every fourth showing has a late frame.
    fn play(live: &Live, stop: &AtomicBool) {
        let mut played = vec![];
        let mut now_us = 0;
        let mut count = 0;
        while !stop.load(Relaxed) {
            let frame_us = 16_660 + count % 30;
            let report =
                PlayerReport { player: 1, side: 900, frame_us, played, queued: vec![], leaving: false };
            played = vec![];
            for showing in live.display.exchange(&report).unwrap().showings {
                count += 1;
                let first = showing.slides.iter().position(|slide| slide.shows == Figure::Target).unwrap();
                let late = (count % 4 == 0).then_some((first + count as usize) % (showing.slides.len() - 1));
                let times_us = showing.slides.iter().enumerate().map(|(index, slide)| {
                    let length_us = u64::from((slide.frames + u32::from(late == Some(index))) * frame_us);
                    now_us += length_us;
                    now_us - length_us
                });
                played.push(Played { id: showing.id, times_us: times_us.collect() });
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[test]
    fn a_show_with_late_frames_gives_each_target_once_with_and_without_a_trigger_line() {
        let marker = Segments::Marker { frames: 18 };
        for (pattern, rule) in [(TriggerPattern::Unwired, marker), (TriggerPattern::Gate, Segments::Gate)] {
            let folder = tempfile::tempdir().unwrap();
            let live = bench(pattern);
            let stop = AtomicBool::new(false);
            let shown = std::thread::scope(|scope| {
                scope.spawn(|| play(&live, &stop));
                let shown = live.show(&plan(folder.path()), &Silent);
                stop.store(true, Relaxed);
                shown
            });
            live.stop();
            let shown = shown.unwrap();
            assert!(shown.repeats >= 3 && shown.frame_us.abs_diff(16_675) < 20);

            let data = crate::display::shown_in(folder.path());
            let mut source = data.open(None, Purpose::Training, &Silent).unwrap();
            let recipe = source.recipe(&RecipeChanges::default(), None, 64, &Silent).unwrap();
            assert_eq!((recipe.trigger.segments, recipe.delay_us), (rule, 0));
            assert!(recipe.bin_us.abs_diff(16_675) < 40, "{recipe:?}");
            let set = data.load(source, &recipe, 0, &Default::default(), &Silent).unwrap();
            let mut targets: Vec<usize> = set.identities.iter().map(|identity| identity.target).collect();
            targets.sort_unstable();
            assert_eq!((set.steps, targets), (18, (0..TARGETS).collect()));
        }
    }

    /// Stops the work once a target is done.
    struct Impatient;

    impl Progress for Impatient {
        fn task(&self, _: &str, _: Option<u64>, _: Unit) -> Box<dyn Task + '_> {
            Box::new(Self)
        }

        fn note(&self, _: &str) {}
    }

    impl Task for Impatient {
        fn advance(&self, more: u64) -> Result<(), Interrupted> {
            if more == 0 { Ok(()) } else { Err(Interrupted) }
        }
    }

    #[test]
    fn a_show_that_is_interrupted_leaves_no_file_and_the_next_needs_no_page() {
        let folder = tempfile::tempdir().unwrap();
        let live = bench(TriggerPattern::Unwired);
        assert!(matches!(live.show(&plan(folder.path()), &Impatient), Err(Refusal::NotNow(_))));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        let shown = live.show(&plan(folder.path()), &Silent);
        live.stop();
        assert_eq!(shown.map(|shown| (shown.repeats, shown.frame_us)).unwrap(), (0, 10_000));
    }
}
