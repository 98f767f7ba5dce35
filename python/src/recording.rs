//! A recording, its events and its bins.

use std::path::PathBuf;
use std::sync::Mutex;

use goldeye_events::{Bin, Segment, Segments, Size};
use goldeye_lab::arrays::{self, Outline, Records};
use goldeye_lab::recording::{self, is_pipe};
use goldeye_lab::{LabError, Result};
use goldeye_options::RecipeArgs;
use numpy::{Element, IntoPyArray, PyArray1, PyReadwriteArrayDyn};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use crate::error::{GoldeyeError, raise};
use crate::keywords::Keywords;
use crate::model::Model;
use crate::table::Table;
use crate::watch::watch;

/// A file, which each pass opens anew.
#[pyclass(frozen)]
pub struct Recording {
    pub path: PathBuf,
    triggers: Option<PathBuf>,
    sensor: Option<Size>,
    #[pyo3(get)]
    format: &'static str,
    #[pyo3(get)]
    simulated: bool,
}

impl Recording {
    /// A file that states no size, and was given none, is taken to have the `assumed` one.
    pub fn open(&self, assumed: Option<Size>) -> Result<recording::Recording> {
        recording::Recording::open_as(&self.path, self.triggers.as_deref(), self.sensor.or(assumed))
    }

    /// Quicker, for a pass that cuts no segments by the trigger line.
    fn open_without_preview(&self) -> Result<recording::Recording> {
        recording::Recording::open_with(&self.path, self.triggers.as_deref(), self.sensor)
    }
}

#[pymethods]
impl Recording {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, triggers: Option<PathBuf>, sensor: Option<&str>) -> PyResult<Self> {
        if let Some(pipe) = [&path].into_iter().chain(&triggers).find(|path| is_pipe(path)) {
            return Err(GoldeyeError::new_err(format!("{} is a pipe; name a file", pipe.display())));
        }
        let given = sensor.map(str::parse::<Size>).transpose().map_err(raise)?;
        let Outline { format, stated_sensor, simulated } =
            py.detach(|| Outline::read(&path, triggers.as_deref())).map_err(raise)?;
        let recording =
            Self { path, triggers, sensor: given.or(stated_sensor), format: format.name(), simulated };
        if given.is_some() {
            py.detach(|| recording.open(None)).map_err(raise)?;
        }
        Ok(recording)
    }

    #[getter]
    fn sensor(&self) -> Option<(u16, u16)> {
        self.sensor.map(|Size { width, height }| (width, height))
    }

    fn events(&self, py: Python<'_>) -> PyResult<EventReader> {
        let recording = py.detach(|| self.open_without_preview()).map_err(raise)?;
        Ok(EventReader(arrays::EventReader::new(recording).into()))
    }

    fn bins(
        &self,
        model: Option<&Model>,
        keywords: Keywords,
        watcher: &Bound<'_, PyAny>,
    ) -> PyResult<BinReader> {
        let given = keywords.parse::<RecipeArgs>()?.changes();
        let card = model.map(|model| model.0.card());
        let Some(sensor) = self.sensor.or(card.map(|card| card.recipe.sensor)) else {
            let name = self.path.display();
            return Err(GoldeyeError::new_err(format!(
                "{name} states no sensor size; open it with `sensor`"
            )));
        };
        let reader = watch(watcher, Some(1), |progress| {
            let runs_free = card.is_none()
                && arrays::recipe_for(sensor, &given, None)?.trigger.segments == Segments::Free;
            let opened = if runs_free { self.open_without_preview() } else { self.open(Some(sensor)) };
            arrays::BinReader::new(opened?, &given, card, progress)
        })?;
        Ok(BinReader(reader.into()))
    }
}

/// The mutex only makes it `Sync`: Python's own borrow keeps a second thread out.
pub fn inner<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().expect("it is never locked")
}

#[pyclass]
pub struct EventReader(Mutex<arrays::EventReader>);

/// Bytes, and where in them the records start.
type RecordBytes<'py> = (Bound<'py, PyArray1<u8>>, usize);

#[pymethods]
impl EventReader {
    fn read<'py>(
        &mut self,
        count: u64,
        watcher: &Bound<'py, PyAny>,
    ) -> PyResult<Option<[RecordBytes<'py>; 2]>> {
        let reader = inner(&mut self.0);
        let chunk = watch(watcher, Some(1), |progress| reader.read(count, progress))?;
        Ok(chunk.map(|both| both.map(|Records { bytes, start }| (bytes.into_pyarray(watcher.py()), start))))
    }
}

#[pyclass]
pub struct BinReader(Mutex<arrays::BinReader>);

#[pymethods]
impl BinReader {
    fn read(&mut self, count: usize, watcher: &Bound<'_, PyAny>) -> PyResult<Option<Bins>> {
        let reader = inner(&mut self.0);
        Ok(watch(watcher, Some(1), |progress| reader.read(count, progress))?.map(Bins))
    }
}

#[pyclass(frozen)]
pub struct Bins(arrays::Bins);

#[derive(FromPyObject)]
enum Zeros<'py> {
    Byte(PyReadwriteArrayDyn<'py, u8>),
    Short(PyReadwriteArrayDyn<'py, i16>),
    Integer(PyReadwriteArrayDyn<'py, i32>),
    Float(PyReadwriteArrayDyn<'py, f32>),
}

impl Bins {
    fn fill<T: Element>(
        &self,
        mut zeros: PyReadwriteArrayDyn<'_, T>,
        watcher: &Bound<'_, PyAny>,
        max: u32,
        convert: impl Fn(u32) -> T + Send + Sync,
    ) -> PyResult<()> {
        let zeros = zeros.as_slice_mut()?;
        watch(watcher, None, |_| match self.0.max_count() {
            count if count > max => Err(LabError::Options(format!(
                "a cell has {count} events in one bin; choose a wider `dtype`, or a finer grid"
            ))),
            _ => {
                self.0.scatter(zeros, convert);
                Ok(())
            }
        })
    }
}

#[pymethods]
impl Bins {
    #[getter]
    fn shape(&self) -> (usize, usize, u16, u16) {
        (self.0.bins.len(), 2, self.0.grid.height, self.0.grid.width)
    }

    fn scatter(&self, zeros: Zeros<'_>, watcher: &Bound<'_, PyAny>) -> PyResult<()> {
        match zeros {
            Zeros::Byte(zeros) => self.fill(zeros, watcher, u8::MAX.into(), |count| count as u8),
            Zeros::Short(zeros) => self.fill(zeros, watcher, i16::MAX as u32, |count| count as i16),
            Zeros::Integer(zeros) => self.fill(zeros, watcher, i32::MAX as u32, |count| count as i32),
            Zeros::Float(zeros) => self.fill(zeros, watcher, 1 << f32::MANTISSA_DIGITS, |count| count as f32),
        }
    }

    fn steps<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let row = |Bin { segment, step, t_us, events, damage, .. }| json!({ "segment": segment, "step": step, "t_us": t_us, "events": events, "damaged": damage.any() });
        self.0.bins.iter().map(|sparse| row(sparse.bin)).collect::<Table>().into_dict(py)
    }

    fn segments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let row = |&Segment { index, start_us, end_us, steps, events, damage, .. }: &Segment| {
            json!({
                "segment": index, "start_us": start_us, "end_us": end_us, "steps": steps, "events": events,
                "damaged": damage.any(), "damage": damage.to_string().replace(',', ""),
            })
        };
        self.0.segments.iter().map(row).collect::<Table>().into_dict(py)
    }
}
