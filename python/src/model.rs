//! A model: making it, running it and scoring it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use goldeye_io::output;
use goldeye_io::progress::Progress;
use goldeye_lab::fitting::{FitOptions, Plan, fit, with_tensors};
use goldeye_lab::inferring::{self, Run};
use goldeye_lab::provenance::Provenance;
use goldeye_lab::scoring::score;
use goldeye_lab::weights::Weights;
use goldeye_lab::{LabError, Result};
use goldeye_model::net::LayerInput;
use goldeye_model::{Engine, Estimate};
use goldeye_options::{FitArgs, ScoringArgs, TriggerArgs, command_line};
use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use crate::dataset::Floats;
use crate::error::raise;
use crate::keywords::Keywords;
use crate::network;
use crate::recording::{Recording, inner};
use crate::results::Results;
use crate::watch::watch;

#[pyclass(frozen)]
pub struct Model(pub goldeye_model::Model);

/// As JSON, and in words.
type Report = (String, String);

/// How a model is to be stepped.
#[derive(FromPyObject)]
struct Stepping {
    engine: String,
    threads: u16,
    step_images: bool,
}

impl Stepping {
    fn start(&self, model: &goldeye_model::Model) -> Result<goldeye_model::Runner> {
        Ok(goldeye_model::Runner::measuring(model, self.engine.parse::<Engine>()?, self.threads.into())?)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, name: PathBuf) -> PyResult<Self> {
        Ok(Self(py.detach(|| Weights::load(&name)).map_err(raise)?.model))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        goldeye_model::Model::from_bytes(bytes).map(Self).map_err(raise)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, force: bool) -> PyResult<()> {
        output::check_extension(&path, "safetensors").map_err(raise)?;
        py.detach(|| output::write(&path, &self.0.to_bytes(), force)).map_err(raise)
    }

    /// Its id, preset, size and card, as JSON.
    fn about(&self) -> String {
        let model = &self.0;
        let preset = model.card.network.name();
        json!({ "id": model.id(), "preset": preset, "parameters": model.parameters(), "card": model.card })
            .to_string()
    }

    fn network(&self) -> String {
        network::describe(&self.0.graph).to_string()
    }

    fn tensors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for tensor in &self.0.graph.layout.tensors {
            let values = PyArray1::from_slice(py, &self.0.weights[tensor.slot.clone()]);
            dict.set_item(&tensor.name, values.reshape(tensor.dimensions.clone())?)?;
        }
        Ok(dict)
    }

    /// The tile that an image of this readout gives.
    fn tile_view<'py>(&self, py: Python<'py>, module: usize, layer: usize, image: Vec<f32>) -> Floats<'py> {
        let mut tile = vec![0.0; self.0.graph.tile.pixels()];
        self.0.graph.tile_view(&self.0.graph.modules[module].layers[layer]).apply(&image, &mut tile);
        tile.into_pyarray(py)
    }

    /// `learnt_from` has the data, and the indices of the samples.
    fn with_tensors(
        &self,
        tensors: BTreeMap<String, PyReadonlyArray1<'_, f32>>,
        learnt_from: Option<(Keywords, Vec<usize>)>,
        watcher: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let tensors = tensors.into_iter().map(|(name, values)| (name, values.as_array().to_vec())).collect();
        let learnt = with_tensors(&self.0, &tensors).map_err(raise)?;
        let Some((keywords, indices)) = learnt_from else { return Ok(Self(learnt)) };
        fitting(Some(self), &keywords, watcher, |options, progress| {
            let options = FitOptions { command: String::new(), ..options };
            Plan::new(&options, progress)?.adopt(&learnt, &indices, progress).map(Self)
        })
    }

    fn run<'py>(
        &self,
        recording: &Recording,
        stepping: Stepping,
        keywords: Keywords,
        watcher: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let trigger = keywords.parse::<TriggerArgs>()?.changes();
        let results = watch(watcher, Some(stepping.threads), |progress| {
            let opened = recording.open(Some(self.0.card.recipe.sensor))?;
            let run = Run::new(&self.0, opened, &recording.path, trigger, progress)?;
            let results = Results::new(&self.0, run.provenance.clone(), stepping.step_images);
            run.infer(stepping.start(&self.0)?, results, progress, |_| Ok::<_, LabError>(()))
        })?;
        results.into_dict(watcher.py())
    }

    /// `counts` are `[segment][step][count]`.
    fn run_counts<'py>(
        &self,
        counts: PyReadonlyArray3<'_, u32>,
        simulated: bool,
        stepping: Stepping,
        watcher: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let steps = counts.shape()[1];
        let counts = counts.as_slice()?;
        let results = watch(watcher, Some(stepping.threads), |progress| {
            let results =
                Results::new(&self.0, Provenance::new(Some(&self.0), simulated), stepping.step_images);
            let runner = stepping.start(&self.0)?;
            inferring::on_counts(&self.0.card, runner, results, counts, steps, progress)
        })?;
        results.into_dict(watcher.py())
    }

    fn runner(&self, engine: &str, threads: u16) -> PyResult<Runner> {
        let engine = engine.parse::<Engine>().map_err(raise)?;
        let runner = goldeye_model::Runner::new(&self.0, engine, threads.into()).map_err(raise)?;
        Ok(Runner(runner.into()))
    }

    fn score(&self, name: &str, keywords: Keywords, watcher: &Bound<'_, PyAny>) -> PyResult<Report> {
        let args = keywords.parse::<ScoringArgs>()?;
        watch(watcher, args.data.threads, |progress| {
            let summary = score(&self.0, &args.options(&self.0.card, name)?, progress)?;
            Ok((summary.json().to_string(), summary.text()))
        })
    }
}

fn fitting<T: Send>(
    parent: Option<&Model>,
    keywords: &Keywords,
    watcher: &Bound<'_, PyAny>,
    work: impl FnOnce(FitOptions, &dyn Progress) -> Result<T> + Send,
) -> PyResult<T> {
    let args = keywords.parse::<FitArgs>()?;
    let command = command_line(["train".into()].into_iter().chain(keywords.words::<FitArgs>()?));
    let parent = parent.map(|model| &model.0);
    watch(watcher, args.data.threads, |progress| {
        work(args.options(parent, command, std::env::temp_dir())?, progress)
    })
}

#[pyfunction]
pub fn train(
    parent: Option<&Model>,
    keywords: Keywords,
    watcher: &Bound<'_, PyAny>,
) -> PyResult<(Model, Report)> {
    fitting(parent, &keywords, watcher, |options, progress| {
        let fitted = fit(&options, progress)?;
        let report = (fitted.json().to_string(), fitted.text());
        Ok((Model(fitted.model), report))
    })
}

#[pyfunction]
pub fn untrained(keywords: Keywords, watcher: &Bound<'_, PyAny>) -> PyResult<Model> {
    fitting(None, &keywords, watcher, |options, progress| {
        Plan::new(&FitOptions { command: String::new(), ..options }, progress)?.untrained().map(Model)
    })
}

#[pyclass]
pub struct Runner(Mutex<goldeye_model::Runner>);

#[pymethods]
impl Runner {
    fn reset(&mut self) {
        inner(&mut self.0).reset();
    }

    fn step<'py>(&mut self, counts: PyReadonlyArray1<'py, u32>) -> PyResult<(f32, f32, bool, Floats<'py>)> {
        let py = counts.py();
        let counts = counts.as_slice()?;
        let runner = inner(&mut self.0);
        let Estimate { x, y, present } = py.detach(|| runner.step(counts)).map_err(raise)?;
        Ok((x, y, present, PyArray1::from_slice(py, runner.image())))
    }

    /// What a layer gave in the last step, or with no layer what its module took. Only candle keeps them.
    fn values<'py>(&mut self, py: Python<'py>, module: usize, layer: Option<usize>) -> Option<Floats<'py>> {
        let values = inner(&mut self.0)
            .stepper()
            .values(module, layer.map_or(LayerInput::Module, LayerInput::Same))?;
        Some(values.into_pyarray(py))
    }
}
