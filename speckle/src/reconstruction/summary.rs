//! The results of `speckle reconstruct` as text, JSON, CSV and a page.

use std::io;

use goldeye_io::sheet;
use goldeye_lab::Result;
use goldeye_numerics::score::Likeness;
use goldeye_report::{Cell, Grid, Page, Raster, Table};
use serde_json::{Value, json};

use super::truth::Truth;
use crate::card::Model;
use crate::images::{Images, size_text};
use crate::resize::Resizer;
use crate::scores::{FrameScores, Scores};

pub const PAGE: &str = "report.html";
/// The number of examples on the page, and the side of each.
pub const SHOWN: usize = 10;
const CELL: usize = 88;

pub struct Summary<'a> {
    pub(super) model: &'a Model,
    pub(super) images: &'a Images,
    /// One for each frame, or none.
    pub(super) scores: Vec<FrameScores>,
    /// One for each frame, or none if the model cannot tell.
    pub(super) doubts: Vec<f32>,
    /// Some reconstructions, with their frames' indices.
    pub(super) shown: Vec<(usize, Vec<f32>)>,
}

fn cells(Likeness { pcc, ssim, mse, iou }: Likeness) -> [String; 4] {
    [format!("{pcc:.4}"), format!("{ssim:.4}"), format!("{mse:.5}"), format!("{iou:.4}")]
}

impl Summary<'_> {
    fn has_learnt(&self, frame: &FrameScores) -> bool {
        self.model.training_targets().contains(&frame.object)
    }

    /// None if the model cannot tell.
    pub fn is_doubtful(&self, frame: usize) -> Option<bool> {
        self.doubts.get(frame).map(|&doubt| doubt > 1.0)
    }

    /// How many frames are unlike those that the model was trained on. None if it cannot tell.
    pub fn doubtful_frames(&self) -> Option<usize> {
        (0..self.images.count()).map(|frame| self.is_doubtful(frame).map(usize::from)).sum()
    }

    fn warning(&self) -> Option<String> {
        match self.doubtful_frames() {
            None => Some(
                "The model has no linear inverse, so it marks no frame as doubtful; train it again.".into(),
            ),
            Some(0) => None,
            Some(count) => Some(format!(
                "{count} of {} frames are doubtful: they are unlike the training frames, as after a change of the \
                 diffuser or in the dark, so their images may be wrong however sharp they look.",
                self.images.count()
            )),
        }
    }

    /// How many frames show an object that the model was trained on.
    pub fn learnt_frames(&self) -> usize {
        self.scores.iter().filter(|frame| self.has_learnt(frame)).count()
    }

    /// The frames that count, with their indices: those of new objects, or all if there is none.
    fn counted(&self) -> impl Iterator<Item = (usize, FrameScores)> {
        let has_new = self.learnt_frames() < self.scores.len();
        self.scores.iter().copied().enumerate().filter(move |(_, frame)| !has_new || !self.has_learnt(frame))
    }

    /// Whether the scores are of new objects. None without objects, or if the model has no record of what it learnt.
    pub fn is_test(&self) -> Option<bool> {
        let can_tell = !self.scores.is_empty() && !self.model.training_targets().is_empty();
        can_tell.then(|| self.learnt_frames() < self.scores.len())
    }

    /// None without objects.
    pub fn overall(&self) -> Option<Scores> {
        let frames: Vec<_> = self.counted().map(|(_, frame)| frame).collect();
        (!frames.is_empty()).then(|| Scores::of(&frames))
    }

    /// The scores at each shift in um, if there are several.
    pub fn by_shift(&self) -> Vec<(f64, Scores)> {
        let shifted = self.counted().map(|(index, frame)| Some((self.images.shift_um(index)?, frame)));
        let mut frames = shifted.collect::<Option<Vec<_>>>().unwrap_or_default();
        frames.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shifts = frames.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() < frames.len());
        shifts
            .map(|same| (same[0].0, Scores::of(&same.iter().map(|(_, frame)| *frame).collect::<Vec<_>>())))
            .collect()
    }

    fn table(&self) -> Option<Table> {
        let overall = self.overall()?;
        let mut table = Table::new(["", "PCC", "SSIM", "MSE", "IoU"]);
        let mut row = |name: String, cells: [String; 4]| {
            table.row([name].into_iter().chain(cells));
        };
        let with_margins = |scores: Scores| {
            let means = cells(scores.likeness(|score| score.model.mean));
            let margins =
                scores.likeness(|score| score.model.ends.map_or(0.0, |[_, high]| high - score.model.mean));
            let margins = scores.pcc.model.ends.map(|_| cells(margins));
            std::array::from_fn(|at| {
                margins.as_ref().map_or(means[at].clone(), |it| format!("{} ±{}", means[at], it[at]))
            })
        };
        row("model".into(), with_margins(overall));
        overall.linear().inspect(|&linear| row("linear inverse".into(), cells(linear)));
        row("mean image".into(), cells(overall.likeness(|score| score.mean_image)));
        for (shift, scores) in self.by_shift() {
            row(format!("model at {shift} um"), with_margins(scores));
            scores.linear().inspect(|&linear| row(format!("linear at {shift} um"), cells(linear)));
        }
        Some(table)
    }

    /// What the scores are of, and each thing that qualifies them.
    fn notes(&self) -> Vec<String> {
        let Some(scores) = self.overall() else { return vec![] };
        let interval = if scores.pcc.model.ends.is_some() {
            "± is the 95% interval"
        } else {
            "that is too few for an interval"
        };
        let learnt = self.learnt_frames();
        let test = match self.is_test() {
            None => {
                Some("The model has no record of its training objects, so these may be among them.".into())
            }
            Some(false) => Some("This is not a test: the model has learnt from all of these objects.".into()),
            Some(true) => (learnt > 0)
                .then(|| format!("{learnt} frames are left out, as the model has learnt their objects.")),
        };
        let poor = (scores.beats_mean_image == Some(false))
            .then(|| "The model does not beat the mean image.".into());
        let count =
            format!("Means over {} objects in {} frames; {interval}.", scores.objects(), scores.frames);
        [Some(count), test, poor].into_iter().flatten().collect()
    }

    pub fn text(&self) -> String {
        let text = format!(
            "reconstructed {} {}frames as images of {}\n{}",
            self.images.count(),
            if self.images.are_simulated() { "simulated " } else { "" },
            size_text(self.model.card().image()),
            self.table().map(|table| table.text()).unwrap_or_default()
        );
        self.notes().iter().chain(&self.warning()).fold(text, |text, note| text + note + "\n")
    }

    pub fn json(&self) -> Value {
        let at_shift = |(shift_um, scores): (f64, Scores)| {
            let mut json = scores.json();
            json["shift_um"] = shift_um.into();
            json
        };
        let mut json = self
            .overall()
            .map_or(json!({ "model": null, "linear": null, "mean_image": null }), |scores| scores.json());
        json["id"] = self.model.id().into();
        json["frames"] = self.images.count().into();
        json["simulated"] = self.images.are_simulated().into();
        json["test"] = self.is_test().into();
        json["learnt_frames"] = self.learnt_frames().into();
        json["doubtful_frames"] = self.doubtful_frames().into();
        json["shifts"] = self.by_shift().into_iter().map(at_shift).collect();
        json
    }

    pub(super) fn csv(&self) -> io::Result<Vec<u8>> {
        let mut file = csv::Writer::from_writer(vec![]);
        let names = |guess| ["pcc", "ssim", "mse", "iou"].map(|name| format!("{guess}{name}"));
        let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
        let scores = [names(""), names("mean_image_")].concat();
        file.write_record(
            [
                words(&["frame", "source"]),
                scores,
                words(&["learnt"]),
                names("linear_").into(),
                words(&["doubtful"]),
            ]
            .concat(),
        )?;
        for (index, scores) in self.scores.iter().enumerate() {
            let mut record = vec![index.to_string(), sheet::inert(&self.images.name(index))];
            record.extend([scores.model, scores.mean_image].map(cells).concat());
            record.push(self.has_learnt(scores).to_string());
            record.extend(scores.linear.map(cells).unwrap_or_default());
            record.push(self.is_doubtful(index).map(|doubtful| doubtful.to_string()).unwrap_or_default());
            file.write_record(record)?;
        }
        file.into_inner().map_err(|error| error.into_error())
    }

    pub(super) fn doubts_csv(&self) -> io::Result<Vec<u8>> {
        let mut file = csv::Writer::from_writer(vec![]);
        file.write_record(["frame", "source", "doubt", "doubtful"])?;
        for (index, doubt) in self.doubts.iter().enumerate() {
            let doubtful = self.is_doubtful(index) == Some(true);
            let source = sheet::inert(&self.images.name(index));
            file.write_record([index.to_string(), source, format!("{doubt:.3}"), doubtful.to_string()])?;
        }
        file.into_inner().map_err(|error| error.into_error())
    }

    pub(super) fn page(&self, truth: Option<&Truth>) -> Result<String> {
        let card = self.model.card();
        let badges = self.images.are_simulated().then_some("simulated");
        let mut page = Page::new("Images from speckle", badges.as_slice());
        page.facts(&[
            ("Frames", format!("{} of {}", self.images.count(), size_text(card.frame))),
            ("Model", format!("{}, {} parameters", self.model.id(), self.model.parameters())),
            ("Trained by", card.origin.command.clone()),
        ]);
        if let Some(warning) = self.warning() {
            page.paragraph(&warning);
        }
        if let Some(table) = self.table() {
            page.table(&table).paragraph(&self.notes().join(" ")).paragraph(
                "The linear inverse is ridge regression on the model's own training pairs. The mean image is that of \
                 these objects: what a guess scores without the frames.",
            );
        }
        let [height, width] = card.image();
        let mut thumbnail = Resizer::new(card.frame, card.frame.map(|side| side.min(2 * CELL)));
        let mut frames = vec![];
        let mut made = vec![];
        let mut objects = vec![];
        for (index, image) in &self.shown {
            frames
                .push(Raster::heat(&thumbnail.of(&self.images.frame(*index)?)?, card.frame[1].min(2 * CELL)));
            let caption = self.scores.get(*index).map(|scores| format!("PCC {:.2}", scores.model.pcc));
            let caption = (self.is_doubtful(*index) == Some(true)).then(|| "doubtful".to_owned()).or(caption);
            made.push(Cell::new(Raster::grey(image, width)).caption(&caption.unwrap_or_default()));
            objects.extend(
                truth
                    .map(|truth| truth.object(*index))
                    .transpose()?
                    .map(|object| Raster::grey(&object, width)),
            );
        }
        let mut grid = Grid::new(CELL as f64)
            .aspect(height as f64 / width as f64)
            .columns(self.shown.iter().map(|(index, _)| index));
        grid.row("speckle", frames).row("image", made);
        if truth.is_some() {
            grid.row("object", objects);
        }
        Ok(page.figure("examples", grid.svg(), "Frames from across the set, by their numbers.").html())
    }
}
