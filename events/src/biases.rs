//! A sensor's biases set its thresholds and its speed, so a model holds only for those it was trained with.

use std::collections::BTreeMap;

/// The names of the biases that both list, with different values.
pub fn unlike_biases(trained: &BTreeMap<String, i32>, now: &BTreeMap<String, i32>) -> Vec<String> {
    let unlike = trained.iter().filter(|&(name, value)| now.get(name).is_some_and(|now| now != value));
    unlike.map(|(name, _)| name.clone()).collect()
}
