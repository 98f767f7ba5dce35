//! `goldeye._native`, the compiled half of the Python package. It converts arguments and results, and calls the libraries.

#![cfg(feature = "extension")]

mod dataset;
mod error;
mod keywords;
mod model;
mod network;
mod recording;
mod results;
mod table;
mod watch;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::dataset::{Dataset, make_dataset, simulate};
    #[pymodule_export]
    use crate::error::GoldeyeError;
    #[pymodule_export]
    use crate::keywords::describe_options;
    #[pymodule_export]
    use crate::model::{Model, Runner, train, untrained};
    #[pymodule_export]
    use crate::recording::{BinReader, Bins, EventReader, Recording};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
