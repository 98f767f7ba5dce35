//! A study's report, with the panels of the paper's Figures 4 to 6.

use std::f32::consts::PI;

use goldeye_io::progress::clock;
use goldeye_lab::Result;
use goldeye_optics::{TILE, Target};
use goldeye_report::{Axis, Cell, Colour, Grid, Page, Plot, Raster, Series, Svg};

use super::plan::{Study, Test};
use super::{tables, trial};
use crate::curve;
use crate::waves::{Object, Place, Screen, Setup, Simulator};

pub const FILES: [&str; 4] = ["scattered.svg", "ballistic.svg", "distance.svg", "report.html"];
const CELL: f64 = 68.0;
/// The samples across the piece of a screen that is shown.
const SCREEN_SIDE: usize = 128;

/// Some benches of a study, and the target that their images show.
struct Sweep<'a> {
    study: &'a Study,
    example: &'a Target,
    benches: &'a [Setup],
    label: fn(&Setup) -> String,
}

pub fn page(study: &Study, example: &Target) -> Result<Page> {
    let plan = &study.plan;
    let bench = &plan.fractions[0];
    let mut page = Page::new("Imaging through a diffuser that moves", &["Simulated"]);
    page.paragraph(
        "A U-Net learns to turn speckle into the target behind a diffuser, at one region of it (Test I) or at five \
         (Test II). The diffuser is then shifted from the first region. PCC is Pearson's correlation between \
         reconstruction and target, averaged over targets that no network saw; bands are two standard errors. A \
         score at or under the mean image's means that the network sees nothing.",
    );
    page.facts(&[
        ("network", format!("{}, on frames of {1} x {1}", plan.preset, bench.size)),
        (
            "training",
            format!("{} pairs from {} targets, {} epochs", plan.pairs, plan.training_targets, plan.epochs),
        ),
        ("test", format!("{} targets; the mean image scores {:.3}", plan.test_targets, study.mean_image_pcc)),
        (
            "light",
            format!(
                "{} nm, from {1} x {1} mirrors of {2} µm",
                bench.wavelength_nm, bench.mirrors, bench.mirror_um
            ),
        ),
        (
            "diffuser",
            format!("at {} cm; grain {} µm, iris {} mm", bench.object_cm, bench.grain_um, bench.iris_mm),
        ),
        (
            "camera",
            format!("{} cm on; {1} x {1} pixels of {2} µm", bench.camera_cm, bench.window, bench.pixel_um),
        ),
        ("seed", bench.seed.to_string()),
        ("time", clock(study.trials.iter().map(|trial| trial.seconds).sum::<f64>() as u64)),
    ]);
    let sweep = |benches, label| Sweep { study, example, benches, label };
    let by_fraction = |bench: &Setup| format!("fraction {}", bench.ballistic);
    let least = sweep(&plan.fractions[..1], by_fraction);
    let fractions = sweep(&plan.fractions, by_fraction);
    let distances = sweep(&plan.distances, |bench| format!("{} cm", bench.camera_cm));

    page.heading(&format!("Ballistic fraction {}", bench.ballistic)).figure(
        "scattered",
        least.figure(vec![least.along_shifts()?], &[&Test::BOTH]),
        "As the paper's Figure 4: one target's speckle and its reconstructions at each shift, the PCC, and the \
         correlation of a point source's speckle.",
    );
    page.heading("Each ballistic fraction").figure(
        "ballistic",
        fractions.figure(fractions.grids()?, &[&[Test::One], &[Test::Two]]),
        "As the paper's Figure 5. The screens show the phase over a small piece of each diffuser, on one scale.",
    );
    if let Some(bench) = plan.distances.first() {
        page.heading("Each distance to the camera").figure(
            "distance",
            distances.figure(distances.grids()?, &[&[Test::One], &[Test::Two]]),
            &format!(
                "As the paper's Figure 6, at a ballistic fraction of {}. The window grows with the distance.",
                bench.ballistic
            ),
        );
    }
    page.heading("Scores").table(&tables::scores(study)).heading("Correlation").table(&tables::curves(study));
    Ok(page)
}

impl Sweep<'_> {
    /// The grids, above a plot of the PCC for each group of tests, and the correlation curves.
    fn figure(&self, mut panels: Vec<Svg>, groups: &[&[Test]]) -> Svg {
        let plots: Vec<Svg> = groups.iter().map(|tests| self.scores(tests)).chain([self.curves()]).collect();
        panels.push(Svg::panels("", &plots, 2));
        Svg::panels("", &panels, 1).footnote("Simulated")
    }

    fn scores(&self, tests: &[Test]) -> Svg {
        let shifts = Axis::categories("shift (µm)", &self.study.plan.shifts_um);
        let title = tests.iter().map(Test::to_string).collect::<Vec<_>>().join(" and ");
        let mut plot = Plot::new(shifts, Axis::linear("PCC").including([0.0, 1.0])).title(&title);
        let trials = self
            .benches
            .iter()
            .flat_map(|bench| tests.iter().filter_map(|&test| self.study.trial(bench, test)));
        for trial in trials {
            let label = if tests.len() > 1 { trial.test.to_string() } else { (self.label)(&trial.bench) };
            let points = trial.scores.iter().enumerate().map(|(index, scores)| [index as f64, scores.pcc]);
            let band = trial
                .scores
                .iter()
                .map(|scores| [-2.0, 2.0].map(|side| scores.pcc + side * scores.pcc_error));
            plot.add(Series::curve(&label, points).band(band));
        }
        plot.add(Series::level("mean image", self.study.mean_image_pcc).colour(Colour::GREY)).svg()
    }

    fn curves(&self) -> Svg {
        let series = self.benches.iter().filter_map(|bench| {
            let points = curve::points(self.study.curve(bench)?, Some(bench.grain_um));
            Some(Series::curve(&(self.label)(bench), points))
        });
        curve::plot(series).title("Speckle of a point source").svg()
    }

    /// For the first bench: the speckle and both tests' images at each shift.
    fn along_shifts(&self) -> Result<Svg> {
        let bench = &self.benches[0];
        let speckles = self.study.plan.shifts_um.iter().map(|&shift_um| self.speckle(bench, shift_um));
        let mut grid = self.grid(&[""]);
        grid.row(
            "speckle",
            [Ok(screen(bench)?.caption("screen"))].into_iter().chain(speckles).collect::<Result<Vec<_>>>()?,
        );
        for test in Test::BOTH {
            grid.row(
                &test.to_string(),
                [self.target().caption("target")].into_iter().chain(self.images(bench, test)),
            );
        }
        Ok(grid.svg())
    }

    /// For each test, a row of images for each bench.
    fn grids(&self) -> Result<Vec<Svg>> {
        let mut grids =
            Test::BOTH.map(|test| self.grid(&["screen", "speckle", "target"]).title(&test.to_string()));
        for bench in self.benches {
            let first = [screen(bench)?, self.speckle(bench, 0.0)?, self.target()];
            for (grid, test) in grids.iter_mut().zip(Test::BOTH) {
                grid.row(&(self.label)(bench), first.iter().cloned().chain(self.images(bench, test)));
            }
        }
        Ok(grids.iter().map(Grid::svg).collect())
    }

    fn grid(&self, first: &[&str]) -> Grid {
        let shifts = self.study.plan.shifts_um.iter().map(|shift| format!("{shift} µm"));
        Grid::new(CELL).columns(first.iter().map(ToString::to_string).chain(shifts))
    }

    fn target(&self) -> Cell {
        Cell::new(Raster::grey(&self.example.to_f32(), TILE))
    }

    fn speckle(&self, bench: &Setup, shift_um: f64) -> Result<Cell> {
        let fine = trial::resolved(bench);
        let shown = Setup { size: fine.size.min(2 * CELL as usize), ..fine };
        let frame = Simulator::new(&shown, Place::new(bench, 0, shift_um))?
            .frame(Object::Target(self.example.clone()));
        Ok(Cell::new(Raster::heat(&frame, shown.size)))
    }

    fn images(&self, bench: &Setup, test: Test) -> impl Iterator<Item = Cell> {
        self.study.trial(bench, test).into_iter().flat_map(|trial| &trial.scores).map(|scores| {
            let grey: Vec<f32> = scores.example.iter().map(|&level| f32::from(level) / 255.0).collect();
            Cell::new(Raster::grey(&grey, TILE))
        })
    }
}

fn screen(bench: &Setup) -> Result<Cell> {
    let screen = Screen::new(bench, Place::default())?;
    let side = SCREEN_SIDE.min(bench.screen_side());
    let piece = screen.rows().take(side).flat_map(|row| &row[..side]);
    Ok(Cell::new(Raster::grey(&piece.map(|phase| 0.5 + phase / (2.0 * PI)).collect::<Vec<_>>(), side)))
}
