//! Simulated recordings, and data sets.

use std::path::PathBuf;

use goldeye_events::{Recipe, Size};
use goldeye_lab::dataset::set::{self, Sets};
use goldeye_lab::dataset::{self, Identity};
use goldeye_options::{SetArgs, SimulationArgs};
use goldeye_train::data::Sample;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use crate::error::{GoldeyeError, raise};
use crate::keywords::Keywords;
use crate::model::Model;
use crate::table::Table;
use crate::watch::watch;

pub type Floats<'py> = Bound<'py, PyArray1<f32>>;

#[pyfunction]
pub fn simulate(keywords: Keywords, watcher: &Bound<'_, PyAny>) -> PyResult<()> {
    let args = keywords.parse::<SimulationArgs>()?;
    if !args.is_to_file() {
        return Err(GoldeyeError::new_err("`out` needs the name of a file"));
    }
    watch(watcher, None, |progress| {
        args.simulation(progress)?.save(&args.out, args.labels().as_deref(), args.force, progress)
    })
}

#[pyfunction]
pub fn make_dataset(model: Option<&Model>, keywords: Keywords, watcher: &Bound<'_, PyAny>) -> PyResult<()> {
    let args = keywords.parse::<SetArgs>()?;
    let card = model.map(|model| model.0.card());
    watch(watcher, args.data.threads, |progress| set::make(&args.options(card)?, progress).map(drop))
}

/// It reads by position, so processes that a fork has given one descriptor do not disturb each other.
#[pyclass(frozen)]
pub struct Dataset {
    data: dataset::Dataset,
    #[pyo3(get)]
    shape: (u32, u16, u16),
    /// As JSON.
    #[pyo3(get)]
    about: String,
}

#[pymethods]
impl Dataset {
    #[new]
    fn new(
        path: PathBuf,
        grid: Option<&str>,
        model: Option<&Model>,
        watcher: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let grid = grid.map(str::parse::<Size>).transpose().map_err(raise)?;
        watch(watcher, Some(1), |progress| {
            let sets = Sets::open(&[path])?;
            let about = json!(sets.about()).to_string();
            let base = model.map_or(&sets.about().recipe, |model| &model.0.card().recipe).clone();
            let recipe = Recipe { grid: grid.unwrap_or(base.grid), ..base };
            let data = sets.load(&recipe, None, usize::MAX, progress)?;
            Ok(Self { shape: (data.steps, recipe.grid.height, recipe.grid.width), data, about })
        })
    }

    fn __len__(&self) -> usize {
        self.data.identities.len()
    }

    /// The counts, the tile and the centres.
    fn sample<'py>(&self, py: Python<'py>, index: usize) -> PyResult<[Floats<'py>; 3]> {
        let Sample { counts, tile, centres } =
            py.detach(|| self.data.samples.sample(index, 0)).map_err(raise)?;
        Ok([counts, tile, centres.into_flattened()].map(|values| values.into_pyarray(py)))
    }

    fn identities<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let row = |Identity { recording, segment, target }: &Identity| json!({ "recording": **recording, "segment": segment, "target": target });
        self.data.identities.iter().map(row).collect::<Table>().into_dict(py)
    }
}
