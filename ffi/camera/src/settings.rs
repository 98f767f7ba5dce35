//! What a user asks of a camera.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use goldeye_events::Region;
use serde::{Deserialize, Serialize};

use crate::bias_file::{self, BiasFileError};

/// Bias values by name, in the sensor's own unit: millivolts on Gen3.
pub type Biases = BTreeMap<String, i32>;

/// Where a camera takes its trigger edges from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerInput {
    /// The trigger connector.
    #[default]
    Main,
    /// A second connector, which few cameras have.
    Aux,
    /// The camera's own trigger output.
    Loopback,
    /// No edges.
    Off,
}

impl fmt::Display for TriggerInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Main => "main",
            Self::Aux => "aux",
            Self::Loopback => "loopback",
            Self::Off => "off",
        })
    }
}

impl FromStr for TriggerInput {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Main, Self::Aux, Self::Loopback, Self::Off]
            .into_iter()
            .find(|input| input.to_string().eq_ignore_ascii_case(name))
            .ok_or("the input must be main, aux, loopback or off")
    }
}

/// How a camera is set up when it is opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CameraSettings {
    /// The shim library, if it is not in its usual place.
    pub shim: Option<PathBuf>,
    pub trigger_input: TriggerInput,
    /// A `.bias` file, as Metavision writes them.
    pub bias_file: Option<PathBuf>,
    /// These take the place of the file's values.
    pub biases: Biases,
    /// The sensor turns off the pixels outside it.
    pub region: Option<Region>,
}

impl CameraSettings {
    /// Moves the values of `bias_file` into `biases`, so that the file is read only once. Names become lower case,
    /// as OpenEB's are.
    pub fn read_bias_file(&mut self) -> Result<(), BiasFileError> {
        self.biases = self.biases.iter().map(|(name, &value)| (name.to_lowercase(), value)).collect();
        if let Some(path) = self.bias_file.take() {
            for (name, value) in bias_file::read(&path)? {
                self.biases.entry(name).or_insert(value);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bias_in_any_case_outranks_the_file() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, "1 % bias_fo\n2 % bias_pr").unwrap();
        let biases = Biases::from([("BIAS_FO".into(), 3)]);
        let mut settings =
            CameraSettings { bias_file: Some(path.to_path_buf()), biases, ..Default::default() };
        settings.read_bias_file().unwrap();
        assert_eq!(settings.biases, Biases::from([("bias_fo".into(), 3), ("bias_pr".into(), 2)]));
    }
}
