//! Recordings and their labels: examined, and then binned into samples.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use goldeye_camera::{Biases, bias_file};
use goldeye_events::{Affine, Calibration, Recipe, Region, Size};
use goldeye_io::note;
use goldeye_io::progress::Progress;
use goldeye_model::{Card, Origin};
use goldeye_optics::{Settings, Targets, TileFormat};
use goldeye_train::data::{Recorded, Samples, Storage};

use super::biases::BiasesByFile;
use super::examine::{Findings, Terms, examine};
use super::input::Input;
use super::keeper::Keeper;
use super::labels::Labels;
use super::source::{usual_recipe, usual_region};
use super::{DataOptions, Dataset, Identity, describe, scale};
use crate::activity;
use crate::calibration::CalibrationFile;
use crate::changes::RecipeChanges;
use crate::error::{Result, refuse, require};
use crate::placement::Fit;
use crate::recording::short_name;
use crate::stimulus::Stimulus;
use crate::targets;
use crate::timing::Clock;

/// A calibration from a grid is right even where a blob is pulled aside, so only a gross difference refutes it.
pub const CALIBRATION_LEEWAY: f64 = 3.0;

pub struct Labelled {
    pub input: Input,
    pub labels: Labels,
    biases: Biases,
}

pub struct Recordings {
    /// At least one.
    each: Vec<Labelled>,
    /// Of each, once they are examined.
    findings: Vec<Findings>,
    targets: Targets,
    calibration: Option<CalibrationFile>,
    field_mm: Option<f64>,
    /// The tile's side as a share of the labels' field.
    tile_share: Option<f64>,
    /// In sensor pixels, once the map is settled.
    tile_pixels: Option<f32>,
    limit: usize,
    trusting: bool,
}

impl Labelled {
    /// The labels are `named`, or lie beside the recording, or are those of its batch of the `stimulus`.
    pub fn open(
        path: &Path,
        triggers: Option<&Path>,
        named: Option<&Path>,
        stimulus: Option<&Stimulus>,
        assumed_sensor: Option<Size>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        // A pipe's labels may be written along with it, so they are read after it has ended.
        let input = Input::open(path, triggers, assumed_sensor, &std::env::temp_dir(), progress)?;
        let beside = Some(path.with_extension("csv")).filter(|beside| beside != path && beside.exists());
        let labels = match (named.map(PathBuf::from).or(beside), stimulus) {
            (Some(labels), _) => labels,
            (None, Some(stimulus)) => stimulus.labels(stimulus.batch_of(path)?),
            (None, None) => {
                refuse!(Options, "there are no labels beside {}; name them with --labels", input.name)
            }
        };
        let bias_file = path.with_extension("bias");
        let biases = if bias_file.exists() { bias_file::read(&bias_file)? } else { Biases::new() };
        Ok(Self { input, labels: Labels::read(&labels)?, biases })
    }

    pub fn examine(&self, targets: &Targets, terms: Terms, progress: &dyn Progress) -> Result<Findings> {
        let Self { input, labels, .. } = self;
        if let Some((segment, label)) =
            labels.segments.iter().find(|(_, label)| label.target >= targets.len())
        {
            let name = &input.name;
            let target = label.target;
            let count = targets.len();
            refuse!(
                Mismatch,
                "the labels of {name}: segment {segment} shows target {target}, but there are only {count} targets"
            );
        }
        let findings = examine(input, labels, targets, terms, progress)?;
        if findings.trigger != terms.trigger {
            note!(progress, "{}: {}; using that", input.name, findings.trigger.explain(terms.trigger));
        }
        describe::edges(&input.name, &findings, progress);
        Ok(findings)
    }
}

impl Recordings {
    pub fn open(args: &DataOptions, model: Option<&Card>, progress: &dyn Progress) -> Result<Self> {
        let assumed_sensor = model.map(|card| card.recipe.sensor);
        let DataOptions { recordings, labels, triggers, lab, .. } = args;
        for (option, count) in [("--labels", labels.len()), ("--triggers", triggers.len())] {
            require!(
                Options,
                count == 0 || count == recordings.len(),
                "there are {} recordings and {count} {option}; give one for each, or none",
                recordings.len()
            );
        }
        require!(
            Options,
            lab.field_mm.is_none_or(|mm| mm > 0.0 && mm.is_finite()),
            "--field-mm must be above 0"
        );
        let stimulus = lab.stimulus.as_deref().map(Stimulus::open).transpose()?;
        let calibration = lab.calibration.as_deref().map(CalibrationFile::read).transpose()?;
        let of_stimulus = stimulus.as_ref().map(|stimulus| ("the stimulus", stimulus.manifest.tile));
        let tile =
            args.tile.format(model.map(|card| ("the model", card.tile)).into_iter().chain(of_stimulus))?;
        let targets = match (&args.targets, &stimulus) {
            (Some(path), _) => targets::load(Some(path), tile, progress)?,
            (None, Some(stimulus)) => stimulus.targets()?,
            (None, None) => {
                refuse!(
                    Options,
                    "pass --targets with the images that the labels refer to, or `demo` for the demo digits"
                )
            }
        };
        let open = |(index, path): (usize, &PathBuf)| {
            Labelled::open(
                path,
                triggers.get(index).map(PathBuf::as_path),
                labels.get(index).map(PathBuf::as_path),
                stimulus.as_ref(),
                assumed_sensor,
                progress,
            )
        };
        let each: Vec<Labelled> = recordings.iter().enumerate().map(open).collect::<Result<_>>()?;
        if let Some(other) =
            each.iter().find(|other| other.labels.has_positions != each[0].labels.has_positions)
        {
            refuse!(
                Mismatch,
                "either all labels have positions or none has, and those of {} differ",
                other.input.name
            );
        }
        if let Some(file) = calibration.as_ref().filter(|file| file.sensor != each[0].input.stream.sensor) {
            refuse!(
                Mismatch,
                "the calibration is for a {} sensor; run `goldeye calibrate` on this camera",
                file.sensor
            );
        }
        let screen = stimulus.map(|stimulus| stimulus.manifest.screen);
        Ok(Self {
            each,
            findings: vec![],
            targets,
            calibration,
            field_mm: lab.field_mm.or(screen.map(|screen| screen.field_mm)),
            tile_share: screen.map(|screen| screen.tile_mm() / screen.field_mm),
            tile_pixels: None,
            limit: args.limit(),
            trusting: lab.trust_labels,
        })
    }

    fn sensor(&self) -> Size {
        self.each[0].input.stream.sensor
    }

    pub fn tile(&self) -> TileFormat {
        self.targets.format()
    }

    pub fn tile_pixels(&self) -> Option<f32> {
        self.tile_pixels
    }

    /// By the calibration, or by what a simulated recording states.
    pub fn mm_per_pixel(&self) -> Option<f64> {
        let stated = || self.each[0].input.header.get("pixel_mm")?.parse().ok().filter(|&mm: &f64| mm > 0.0);
        self.calibration.as_ref().map(CalibrationFile::mm_per_pixel).or_else(stated)
    }

    fn examine(&mut self, recipe: &Recipe, progress: &dyn Progress) -> Result<()> {
        let limit = self.limit;
        let trusting = self.trusting;
        let terms = Terms { trigger: recipe.trigger, bins: Clock::of(recipe), limit, trusting };
        for labelled in &self.each[self.findings.len()..] {
            let mut findings = labelled.examine(&self.targets, terms, progress)?;
            let regions = [recipe.region, usual_region(recipe.sensor)];
            // A calibration, or a map that is exact, has settled the scale already.
            let is_open =
                |fit: &Fit| self.calibration.is_none() && fit.moves && fit.settle(&[], &regions) == fit.map;
            if let Some(fit) = findings.agreement.fit.filter(is_open)
                && let Some(correction) = scale::correction(
                    labelled,
                    &findings,
                    &self.targets,
                    &fit.map,
                    self.tile_share,
                    progress,
                )?
            {
                findings.agreement.fit = Some(fit.corrected(&correction));
            }
            self.findings.push(findings);
        }
        Ok(())
    }

    /// From a recording's label positions to sensor pixels.
    fn map(&self, index: usize, recipe: &Recipe) -> Result<Affine> {
        let fit = self.findings[index].agreement.fit;
        if let Some(map) = self.calibration.as_ref().map(CalibrationFile::labels_to_pixels) {
            require!(
                Mismatch,
                fit.is_none_or(|fit| fit.agrees(&map, CALIBRATION_LEEWAY)),
                "in {} the blob is not where the calibration puts the labels; if the bench has moved, calibrate \
                 again or leave out --calibration",
                self.each[index].input.name
            );
            return Ok(map);
        }
        if let Some(Err(implausible)) = fit.map(|fit| fit.check(recipe.region)) {
            refuse!(
                Mismatch,
                "in {} {implausible}; check the labels' x and y. If they are right, pass --calibration or --trust-labels",
                self.each[index].input.name
            );
        }
        let known = recipe.calibration.and_then(|calibration| calibration.labels_to_pixels(recipe.region));
        let regions = [recipe.region, usual_region(recipe.sensor)];
        Ok(fit.map_or(Affine::onto(recipe.region), |fit| fit.settle(known.as_slice(), &regions)))
    }

    /// The recipe for a new model: what is `given`, else the region of the `model` to start from, else what the
    /// calibration and the recordings show.
    pub fn recipe(
        &mut self,
        given: &RecipeChanges,
        model: Option<&Card>,
        usual_grid: u16,
        progress: &dyn Progress,
    ) -> Result<Recipe> {
        let sensor = self.sensor();
        let file = self.calibration.clone();
        let own = model.filter(|card| card.recipe.sensor == sensor);
        let with_region = |region: Region, Clock { delay_us, period_us: bin_us }: Clock| {
            let mut recipe =
                own.map_or_else(|| usual_recipe(sensor, region, usual_grid), |card| card.recipe.clone());
            // The scale of the virtual bench is not that of a real one.
            recipe.calibration =
                recipe.calibration.filter(|_| own.is_some_and(|card| card.origin.bench.is_none()));
            recipe.grid = model.map_or(recipe.grid, |card| card.recipe.grid);
            given.apply(Recipe { delay_us, bin_us, ..recipe })
        };
        let usual = usual_region(sensor);
        let plain = Clock { delay_us: 0, period_us: Settings::default().frame_us };
        let clock = file.as_ref().map(CalibrationFile::clock).or(model.map(|card| Clock::of(&card.recipe)));
        self.examine(&with_region(given.region.unwrap_or(usual), clock.unwrap_or(plain))?, progress)?;

        // Unchecked positions can only be across the region that their writer expected.
        let proposed = self.findings[0]
            .region
            .filter(|_| !self.trusting)
            .map(|proposed| activity::prefer(usual, proposed));
        let region = given.region.or(file.as_ref().map(|file| file.region)).or(proposed).unwrap_or(usual);
        let mut recipe = with_region(region, self.findings[0].rows)?;
        recipe.trigger = self.findings[0].trigger;
        if let Some(proposed) = proposed.filter(|_| own.is_some() && given.region.is_none()) {
            let [x, y] = activity::centre(proposed);
            require!(
                Mismatch,
                recipe.region.contains(x as u16, y as u16),
                "the events are outside the model's region {}; pass --region {proposed}",
                recipe.region
            );
        }

        let map = self.map(0, &recipe)?;
        let simulated_mm = self.mm_per_pixel().unwrap_or(Settings::default().pixel_mm) * map.scale();
        let field_mm = (self.field_mm.or(recipe.calibration.map(|calibration| calibration.field_mm)))
            .or(self.each[0].input.header.simulated().then_some(simulated_mm));
        if let Some(file) = file {
            recipe.calibration = Some(file.calibration.moved(file.region, recipe.region));
        } else if self.findings[0].agreement.fit.is_some_and(|fit| fit.moves) {
            recipe.calibration =
                field_mm.and_then(|field_mm| Calibration::new(&map, field_mm, recipe.region));
        }
        self.tile_pixels =
            self.tile_share.filter(|_| map.inverse().is_some()).map(|share| (share * map.scale()) as f32);
        Ok(recipe)
    }

    pub(super) fn biases(&self) -> BiasesByFile {
        BiasesByFile(
            self.each
                .iter()
                .map(|each| (short_name(Path::new(&each.input.name)), each.biases.clone()))
                .collect(),
        )
    }

    fn origin(&self) -> Origin {
        let input = &self.each[0].input;
        let simulated = self.each.iter().all(|each| each.input.header.simulated());
        Origin {
            simulated,
            camera: input.header.get("serial_number").filter(|_| !simulated).map(str::to_owned),
            biases: self.biases().shared(),
            medium: input.header.get("medium").map(str::to_owned),
            ..Origin::default()
        }
    }

    pub fn bin(
        mut self,
        recipe: &Recipe,
        steps: Option<u32>,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        self.examine(recipe, progress)?;
        let mut recorded = Recorded::new(recipe.bin_len(), storage);
        let mut kept = vec![];
        for (index, (Labelled { input, labels, .. }, findings)) in
            self.each.iter().zip(&self.findings).enumerate()
        {
            let map = self.map(index, recipe)?;
            describe::bench(&input.name, findings, labels.has_positions.then_some(&map), recipe, progress);
            let room = self.limit - recorded.count();
            let mut keeper =
                Keeper::new((labels, &self.targets), findings, &map, recipe, &mut recorded, room);
            input.pass(
                "binning",
                (&Recipe { trigger: findings.trigger, ..recipe.clone() }, findings.gates.as_deref()),
                &mut keeper,
                progress,
                |_, keeper, _| keeper.wants_more(),
            )?;
            let (segments, damaged) = keeper.finish()?;
            let recording: Arc<str> = short_name(Path::new(&input.name)).into();
            kept.extend(segments.into_iter().map(|(segment, steps)| {
                (
                    Identity {
                        recording: recording.clone(),
                        segment,
                        target: labels.segments[&segment].target,
                    },
                    steps,
                )
            }));
            let unlabelled = findings.segments - labels.segments.len() as u64;
            if unlabelled > 0 || damaged > 0 {
                note!(
                    progress,
                    "{}: left out {unlabelled} segments without a label and {damaged} damaged ones",
                    input.name
                );
            }
        }
        let steps = steps.unwrap_or(recorded.usual_steps() as u32);
        let short = recorded.fix_steps(steps as usize);
        require!(
            Options,
            recorded.count() > 0 && steps > 0,
            "no labelled segment is whole and has {} steps of {} us; check --bin-us and --steps",
            steps.max(1),
            recipe.bin_us
        );
        if short > 0 {
            note!(progress, "left out {short} segments with fewer than {steps} steps");
        }
        let identities =
            kept.into_iter().filter(|kept| kept.1 >= steps as usize).map(|kept| kept.0).collect();
        let origin = self.origin();
        let has_positions = self.each[0].labels.has_positions;
        Ok(Dataset { samples: Box::new(recorded), identities, steps, has_positions, origin })
    }
}
