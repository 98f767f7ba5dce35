//! The results of `speckle reconstruct` as text, JSON, CSV and a page.

use goldeye_io::sheet;
use goldeye_numerics::score::Likeness;
use goldeye_report::{Cell, Grid, Page, Raster, Table};
use serde_json::{Value, json};

use super::truth::{Scores, Truth};
use crate::card::Model;
use crate::error::Result;
use crate::images::{Images, size_text};
use crate::resize::Resizer;

pub const PAGE: &str = "report.html";
/// The number of examples on the page, and the side of each.
pub const SHOWN: usize = 10;
const CELL: usize = 88;

pub struct Summary<'a> {
    pub(super) model: &'a Model,
    pub(super) images: &'a Images,
    /// One for each frame, or none.
    pub(super) scores: Vec<Scores>,
    /// Some reconstructions, with their frames' indices.
    pub(super) shown: Vec<(usize, Vec<f32>)>,
}

fn means<'a>(scores: impl Iterator<Item = &'a Scores> + Clone) -> Scores {
    [0, 1].map(|guess| Likeness::mean(&scores.clone().map(|scores| scores[guess]).collect::<Vec<_>>()))
}

fn cells(Likeness { pcc, ssim, mse, iou }: Likeness) -> [String; 4] {
    [format!("{pcc:.4}"), format!("{ssim:.4}"), format!("{mse:.5}"), format!("{iou:.4}")]
}

impl Summary<'_> {
    /// The mean scores at each shift, if there are several.
    fn by_shift(&self) -> Vec<(f64, Scores)> {
        let mut frames: Vec<(f64, Scores)> = (0..self.images.count())
            .map_while(|index| self.images.shift_um(index))
            .zip(self.scores.clone())
            .collect();
        frames.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shifts = frames.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() < frames.len());
        shifts.map(|same| (same[0].0, means(same.iter().map(|(_, scores)| scores)))).collect()
    }

    fn table(&self) -> Option<Table> {
        let mut table = Table::new(["", "PCC", "SSIM", "MSE", "IoU"]);
        let [model, mean_image] = means(self.scores.iter());
        let shifts =
            self.by_shift().into_iter().map(|(shift, [model, _])| (format!("model at {shift} um"), model));
        for (name, scores) in
            [("model".into(), model), ("mean image".into(), mean_image)].into_iter().chain(shifts)
        {
            table.row([name].into_iter().chain(cells(scores)));
        }
        (!self.scores.is_empty()).then_some(table)
    }

    pub fn text(&self) -> String {
        format!(
            "reconstructed {} {}frames as images of {}\n{}",
            self.images.count(),
            if self.images.are_simulated() { "simulated " } else { "" },
            size_text(self.model.card().image()),
            self.table().map(|table| table.text()).unwrap_or_default()
        )
    }

    pub fn json(&self) -> Value {
        let overall = (!self.scores.is_empty()).then(|| means(self.scores.iter()));
        let shift = |(shift, [model, mean]): (f64, Scores)| json!({ "shift_um": shift, "model": model, "mean_image": mean });
        json!({
            "id": self.model.id(),
            "frames": self.images.count(),
            "simulated": self.images.are_simulated(),
            "model": overall.map(|[model, _]| model),
            "mean_image": overall.map(|[_, mean]| mean),
            "shifts": self.by_shift().into_iter().map(shift).collect::<Vec<_>>(),
        })
    }

    pub(super) fn csv(&self) -> Result<Vec<u8>> {
        let mut file = csv::Writer::from_writer(vec![]);
        let scores = ["", "mean_image_"]
            .map(|guess| ["pcc", "ssim", "mse", "iou"].map(|name| format!("{guess}{name}")));
        file.write_record(["frame".into(), "source".into()].iter().chain(scores.as_flattened()))?;
        for (index, scores) in self.scores.iter().enumerate() {
            let source = sheet::inert(&self.images.name(index));
            file.write_record([index.to_string(), source].iter().chain(scores.map(cells).as_flattened()))?;
        }
        Ok(file.into_inner().map_err(|error| error.into_error())?)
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
        if let Some(table) = self.table() {
            page.table(&table).paragraph(
                "The mean image is that of these objects: what a guess scores without the frames.",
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
            let caption = self.scores.get(*index).map(|[model, _]| format!("PCC {:.2}", model.pcc));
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
