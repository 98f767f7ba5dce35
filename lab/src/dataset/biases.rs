//! The camera's biases in each file. They set how many events a target makes, so a model holds only for its own.

use std::collections::BTreeMap;

use goldeye_events::unlike_biases;

use crate::error::{Result, refuse};

type Biases = BTreeMap<String, i32>;

/// The name of each recording or data set, and its biases, which are empty if they are not known.
pub struct BiasesByFile(pub Vec<(String, Biases)>);

impl BiasesByFile {
    /// Fails if two files differ in one.
    pub fn check_alike(&self) -> Result<()> {
        for (index, (file, biases)) in self.0.iter().enumerate() {
            for (earlier_file, earlier) in &self.0[..index] {
                if let Some(name) = unlike_biases(earlier, biases).first() {
                    refuse!(
                        Mismatch,
                        "{earlier_file} was recorded with {name} = {}, and {file} with {}; record all with the same \
                         biases, or pass --mix-biases for a model of both",
                        earlier[name],
                        biases[name]
                    );
                }
            }
        }
        Ok(())
    }

    /// Those that no two files differ in.
    pub fn shared(&self) -> Biases {
        let mut shared: Biases = self.0.iter().flat_map(|(_, biases)| biases.clone()).collect();
        for (_, biases) in &self.0 {
            for name in unlike_biases(&shared, biases) {
                shared.remove(&name);
            }
        }
        shared
    }

    /// A sentence for each file that differs from what a model was `trained` with.
    pub fn warnings(&self, trained: &Biases) -> Vec<String> {
        let warning = |(file, biases): &(String, Biases)| {
            let change = |name: &String| format!("{name} is {}, not {}", biases[name], trained[name]);
            let changes: Vec<String> = unlike_biases(trained, biases).iter().map(change).collect();
            (!changes.is_empty()).then(|| {
                format!(
                    "The biases of {file} are not those that the model was trained with: {}.",
                    changes.join("; ")
                )
            })
        };
        self.0.iter().filter_map(warning).collect()
    }
}
