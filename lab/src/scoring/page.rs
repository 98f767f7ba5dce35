//! The HTML report.

use goldeye_report::{Axis, Page, Svg};

use super::figures;
use super::gallery::Gallery;
use super::summary::Summary;
use crate::bench_report::BenchReport;

/// Every figure that a report can have.
pub const FIGURES: [&str; 14] = [
    "side-by-side",
    "step-by-step",
    "iou-by-step",
    "ssim-by-step",
    "track-by-step",
    "tracks",
    "iou-histogram",
    "worst",
    "expected-iou",
    "resolution",
    "controls",
    "drift",
    "bench-maps",
    "bench-blur",
];

struct Report<'a> {
    page: Page,
    summary: &'a Summary<'a>,
    gallery: &'a Gallery,
}

pub fn build(summary: &Summary, gallery: &Gallery, model_name: &str) -> Page {
    let badges =
        [(summary.provenance.simulated, "Simulated"), (summary.provenance.unvalidated, "Unvalidated model")];
    let badges: Vec<&str> = badges.into_iter().filter_map(|(holds, badge)| holds.then_some(badge)).collect();
    let page = Page::new(&format!("Evaluation of {model_name}"), &badges);
    let mut report = Report { page, summary, gallery };
    report.opening();
    report.scores();
    report.images();
    report.steps();
    report.tracks();
    report.worst_cases();
    report.honesty();
    report.resolution();
    report.drift();
    report.bench();
    report.energy();
    report.page
}

impl Report<'_> {
    /// A figure that is copied into a talk still says that it is simulated.
    fn figure(&mut self, name: &str, svg: Svg, caption: &str) {
        debug_assert!(FIGURES.contains(&name));
        let footnote = if self.summary.provenance.simulated { "Simulated" } else { "" };
        self.page.figure(name, svg.footnote(footnote), caption);
    }

    fn opening(&mut self) {
        let summary = self.summary;
        let trained = &summary.model.card().origin;
        let scored = &summary.origin;
        let numbered = summary.recordings.iter().zip(1..).map(|(name, place)| format!("[{place}] {name}"));
        let source = match summary.recordings.as_slice() {
            [only] => only.to_string(),
            _ => numbered.collect::<Vec<_>>().join(", "),
        };
        let medium = |medium: &Option<String>| {
            medium.as_ref().map(|name| format!(". Medium: {name}")).unwrap_or_default()
        };
        let kind = if trained.simulated { "simulated" } else { "recorded" };
        self.page.facts(&[
            ("Model", summary.network()),
            ("Trained on", format!("{kind} data{}", medium(&trained.medium))),
            ("Scored on", format!("{} ({source}){}", summary.size(), medium(&scored.medium))),
            ("Targets", summary.novelty.sentence()),
            ("Mean image", format!("of {}", summary.mean_of)),
            ("Seed", summary.seed.to_string()),
        ]);
        for warning in summary.warnings() {
            self.page.warning(&warning);
        }
    }

    fn scores(&mut self) {
        self.page.heading("Scores").table(&self.summary.image_table(false)).paragraph(
            "Means over the targets of each one's final image, above their 95% confidence intervals by \
             Student's t. The scene is the tile in the middle of a black square, 64 pixels to its 28, where \
             even a blank image scores well: read SSIM and MSE against the baselines. IoU separates models best."
        );
        if let Some(table) = self.summary.track_table(false) {
            self.page.table(&table).paragraph(
                "Track is the mean distance from the true centre, and motion is the same without each segment's \
                 mean offset. The centroid is that of the events since the opening edge. The middle of the region \
                 is the best guess without any events.",
            );
        }
    }

    fn images(&mut self) {
        let first = &self.gallery.first;
        let (story, candidates) = self.gallery.story();
        self.page.heading("Images");
        let caption = format!(
            "The first {} targets, in order. Raw events are all of a segment's, across the region.",
            first.len()
        );
        self.figure("side-by-side", figures::side_by_side(first), &caption);
        let crosses = if self.gallery.tracks.is_empty() {
            ""
        } else {
            " The white × is the true centre and the green + the model's, where the reconstruction is drawn."
        };
        let caption = format!(
            "Segment {} across the region, which has the median IoU of the first {candidates}. Raw events are those \
             of the step, ON in amber and OFF in blue.{crosses}",
            self.summary.name(story.index)
        );
        self.figure("step-by-step", figures::step_by_step(self.gallery), &caption);
    }

    fn steps(&mut self) {
        self.page.heading("Quality against step");
        for (name, key, axis, what) in [
            ("iou-by-step", "iou", Axis::linear("IoU").including([0.0, 1.0]), "IoU"),
            ("ssim-by-step", "scene_ssim", Axis::linear("scene SSIM").including([1.0]), "scene SSIM"),
        ] {
            let caption = format!("Mean {what} after each step, with its 95% confidence band.");
            self.figure(name, figures::image_against_step(self.summary, key, axis), &caption);
        }
    }

    fn tracks(&mut self) {
        let tracks = &self.gallery.tracks;
        if !tracks.is_empty() {
            self.page.heading("Tracks");
            let caption = format!("The paths of the first {} targets, with y down.", tracks.len());
            self.figure("tracks", figures::tracks(self.summary, tracks), &caption);
            let caption = "Mean distance from the true centre at each step, with its 95% confidence band.";
            self.figure("track-by-step", figures::track_against_step(self.summary), caption);
        }
    }

    fn worst_cases(&mut self) {
        let worst = &self.gallery.worst;
        self.page.heading("Worst cases");
        let caption = format!(
            "The {} targets with the lowest IoU, under their segments. A ? marks a doubtful one.",
            worst.len()
        );
        self.figure("worst", figures::worst(self.summary, worst), &caption);
        self.figure("iou-histogram", figures::iou_histogram(self.summary), "The IoU of all targets.");
    }

    fn honesty(&mut self) {
        let Some(honesty) = &self.summary.honesty else { return };
        self.page.heading("How far to trust each image").paragraph(&honesty.text());
        let caption = "What each image said of itself, without its label, against how good it was.";
        self.figure("expected-iou", figures::expected_iou(self.summary, honesty), caption);
    }

    fn resolution(&mut self) {
        let Some(resolution) = &self.summary.resolution else { return };
        self.page.heading("Resolution").paragraph(&resolution.text());
        let caption =
            "What the slab leaves of a grating, and what the measured image wins back before noise stops it.";
        self.figure("resolution", resolution.plot(), caption);
        self.page.table(&resolution.table());
        let caption = "Dots and bars through the bench model, without noise. They were not recorded.";
        self.figure("controls", resolution.pictures(), caption);
    }

    fn drift(&mut self) {
        self.page.heading("Drift").paragraph(&self.summary.drift_sentence());
        if self.summary.drift().is_some() {
            let caption = "How unlike the model's training data the last few samples are. It needs no labels, so \
                           `serve` and `infer` give it too.";
            self.figure("drift", figures::drift(self.summary), caption);
        }
    }

    fn bench(&mut self) {
        let Some(bench) = BenchReport::of(self.summary.model) else { return };
        self.page.heading("The bench, as training measured it");
        if bench.is_poor() {
            self.page.warning(&bench.text());
        } else {
            self.page.paragraph(&bench.text());
        }
        self.figure("bench-maps", bench.maps(), &bench.maps_caption());
        self.figure(
            "bench-blur",
            bench.blur(),
            "The slab's transfer function. Finer detail than it passes is not seen, but guessed.",
        );
    }

    fn energy(&mut self) {
        self.page.heading("Operations and energy").table(&self.summary.energy_table()).paragraph(
            "An accumulate (AC) counts as 0.9 pJ and a multiply-accumulate (MAC) as 4.6 pJ. Those are figures for \
             45 nm CMOS, a convention for comparing networks, and not the energy that a CPU uses.",
        );
        self.page.table(&self.summary.layer_table());
    }
}
