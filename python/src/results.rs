//! A model's results, gathered in memory.

use goldeye_lab::provenance::Provenance;
use goldeye_model::inference::{Observer, SegmentResult, StepResult};
use goldeye_model::{Model, Runner};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::table::Table;

pub struct Results {
    provenance: Provenance,
    tile_size: usize,
    steps: Table,
    segments: Table,
    images: Vec<f32>,
    measured: Option<Vec<f32>>,
    step_images: Option<Vec<f32>>,
}

impl Results {
    pub fn new(model: &Model, provenance: Provenance, step_images: bool) -> Self {
        Self {
            provenance,
            tile_size: model.card.tile.size,
            steps: Table::default(),
            segments: Table::default(),
            images: vec![],
            measured: model.card.optics().map(|_| vec![]),
            step_images: step_images.then(Vec::new),
        }
    }

    /// The fields of Python's `Results`.
    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let side = self.tile_size;
        let tiles = |pixels: Vec<f32>| pixels.into_pyarray(py).call_method1("reshape", (-1, side, side));
        let dict = PyDict::new(py);
        dict.set_item("steps", self.steps.into_dict(py)?)?;
        dict.set_item("segments", self.segments.into_dict(py)?)?;
        dict.set_item("images", tiles(self.images)?)?;
        dict.set_item("measured", self.measured.map(tiles).transpose()?)?;
        dict.set_item("step_images", self.step_images.map(tiles).transpose()?)?;
        Ok(dict)
    }
}

impl Observer for Results {
    fn step(&mut self, result: &StepResult, runner: &mut Runner) {
        self.steps.push(&self.provenance.step(result));
        if let Some(images) = &mut self.step_images {
            images.extend_from_slice(runner.image());
        }
    }

    fn segment(&mut self, result: &SegmentResult, mut runner: Option<&mut Runner>) {
        self.segments.push(&self.provenance.segment(result));
        // A segment too short for a step is black, so that image i is always that of segment i.
        let end = self.images.len() + self.tile_size.pow(2);
        self.images.extend(runner.iter().flat_map(|runner| runner.segment_image()));
        self.images.resize(end, 0.0);
        if let Some(measured) = &mut self.measured {
            measured.extend(runner.as_mut().and_then(|runner| runner.measured_image()).unwrap_or_default());
            measured.resize(end, 0.0);
        }
    }
}
