//! The few targets that the report shows, picked as the trials go by.

use goldeye_events::Size;
use goldeye_model::{Card, Estimate};
use goldeye_numerics::side_of;
use goldeye_report::Raster;
use goldeye_report::picture::{self, Scene};
use goldeye_train::evaluate::Trial;

/// An array of 8 x 8, as in the paper.
const FIRST: usize = 64;
const WORST: usize = 12;
/// The target that is followed step by step is the median of this many.
const CANDIDATES: usize = 9;
const MOMENTS: usize = 9;
const TRACKS: usize = 6;
const SCENE_SIDE: usize = 128;

/// A target, all of its events, and its image.
pub struct Portrait {
    pub index: usize,
    pub iou: f64,
    pub truth: Raster,
    pub events: Raster,
    pub measured: Option<Raster>,
    pub image: Raster,
    pub doubtful: bool,
}

/// One step of one target, across the region.
pub struct Moment {
    pub step: usize,
    pub iou: f64,
    pub events: Raster,
    pub truth: Raster,
    pub image: Raster,
    pub estimate: Estimate,
    pub centre: Option<[f32; 2]>,
}

pub struct Story {
    pub index: usize,
    iou: f64,
    pub moments: Vec<Moment>,
}

pub struct Track {
    pub index: usize,
    pub truth: Vec<[f32; 2]>,
    pub estimates: Vec<Estimate>,
}

pub struct Gallery {
    grid: Size,
    scene: Scene,
    pub first: Vec<Portrait>,
    /// The lowest IoU first.
    pub worst: Vec<Portrait>,
    /// In order of IoU.
    stories: Vec<Story>,
    pub tracks: Vec<Track>,
}

impl Gallery {
    pub fn new(card: &Card) -> Self {
        let grid = card.recipe.grid;
        let scene = Scene::new(card, SCENE_SIDE);
        Self { grid, scene, first: vec![], worst: vec![], stories: vec![], tracks: vec![] }
    }

    pub fn add(&mut self, trial: &Trial) {
        let index = trial.index;
        let iou = trial.scores.iou;
        if index < FIRST {
            self.first.push(self.portrait(trial));
        }
        let rank = self.worst.partition_point(|portrait| portrait.iou <= iou);
        if rank < WORST {
            self.worst.insert(rank, self.portrait(trial));
            self.worst.truncate(WORST);
        }
        if index < CANDIDATES {
            let rank = self.stories.partition_point(|story| story.iou <= iou);
            self.stories.insert(rank, Story { index, iou, moments: self.moments(trial) });
        }
        if index < TRACKS && !trial.sample.centres.is_empty() {
            let estimates = trial.steps.iter().map(|step| step.estimate).collect();
            self.tracks.push(Track { index, truth: trial.sample.centres.clone(), estimates });
        }
    }

    /// The median target, and of how many it is the median.
    pub fn story(&self) -> (&Story, usize) {
        (&self.stories[(self.stories.len() - 1) / 2], self.stories.len())
    }

    /// The region's height over its width.
    pub fn aspect(&self) -> f64 {
        self.scene.height as f64 / self.scene.width as f64
    }

    fn portrait(&self, trial: &Trial) -> Portrait {
        let mut totals = vec![0.0; usize::from(self.grid.width) * usize::from(self.grid.height)];
        for bin in trial.sample.counts.as_chunks::<2>().0.chunks(totals.len()) {
            totals.iter_mut().zip(bin).for_each(|(total, [off, on])| *total += off + on);
        }
        let full = picture::full_scale(totals.iter().copied());
        totals.iter_mut().for_each(|total| *total = total.min(full));
        Portrait {
            index: trial.index,
            iou: trial.scores.iou,
            truth: Raster::grey(&trial.sample.tile, side_of(&trial.image)),
            events: Raster::heat(&totals, self.grid.width.into()),
            measured: trial.measured_image.as_ref().map(|image| Raster::grey(image, side_of(image))),
            image: Raster::grey(&trial.image, side_of(&trial.image)),
            doubtful: trial.trust.is_some_and(|trust| trust.doubtful),
        }
    }

    /// Evenly spaced steps, from the first to the last.
    fn moments(&self, trial: &Trial) -> Vec<Moment> {
        let sample = &trial.sample;
        let last = trial.steps.len() - 1;
        let bins: Vec<&[f32]> = sample.counts.chunks(sample.counts.len() / trial.steps.len()).collect();
        let gaps = last.clamp(1, MOMENTS - 1);
        let moment = |number: usize| {
            let step = (number * last + gaps / 2) / gaps;
            let outcome = &trial.steps[step];
            let centre = sample.centres.get(step).copied();
            let (estimate, place) = (outcome.estimate, |tile, at| self.scene.place(tile, at));
            let net: Vec<f32> = bins[step].as_chunks().0.iter().map(|[off, on]| on - off).collect();
            let colours = picture::event_levels(&net).into_iter().map(picture::event_colour);
            Moment {
                step,
                iou: outcome.scores.iou,
                events: Raster::rgb(&colours.collect::<Vec<_>>(), self.grid.width.into()),
                truth: Raster::grey(&place(&sample.tile, centre.unwrap_or([0.5; 2])), self.scene.width),
                image: Raster::grey(&place(&outcome.image, [estimate.x, estimate.y]), self.scene.width),
                estimate,
                centre,
            }
        };
        (0..=last.min(gaps)).map(moment).collect()
    }
}
