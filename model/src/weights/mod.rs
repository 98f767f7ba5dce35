//! A model, and its safetensors file.

mod container;
mod migration;

use std::collections::{BTreeMap, BTreeSet};

use goldeye_events::Recipe;
use goldeye_numerics::vectorised;
use half::f16;
use safetensors::Dtype;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use sha2::{Digest, Sha256};

use self::container::{Container, Metadata, StoredTensor, hex};
use crate::card::Card;
use crate::error::{ModelError, Result};
use crate::fingerprint::Fingerprint;
use crate::net::{Graph, MAX_WEIGHTS, Role, Tensor};

/// The version of weights files and of checkpoints, which are weights files with more in them.
pub const FORMAT_VERSION: u32 = 5;
/// No weights file is larger. A checkpoint may be four times as large.
pub const MAX_FILE_BYTES: usize = 4 * MAX_WEIGHTS + (8 << 20);
pub const BUILTIN_MODELS: &[&str] = &["transmission", "general", "reflection"];
const CHECKPOINT_PREFIX: &str = "checkpoint.";
const TRAINING_TARGETS: &str = "training.targets";
/// Far above any trained weight, and low enough that no sum of products overflows.
const MAX_MAGNITUDE: f32 = 1e9;

/// What a model takes as its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Events,
    Speckle,
}

impl Kind {
    fn is_events(&self) -> bool {
        *self == Self::Events
    }
}

/// The card of one kind of model.
pub trait Description: Clone + Serialize + DeserializeOwned {
    const KIND: Kind;

    /// Checks every setting, and describes the network.
    fn describe(&self) -> Result<Graph>;

    fn takes_the_samples_of(&self, other: &Self) -> bool;
}

impl Description for Card {
    const KIND: Kind = Kind::Events;

    fn describe(&self) -> Result<Graph> {
        self.graph()
    }

    fn takes_the_samples_of(&self, other: &Self) -> bool {
        let binning = |card: &Self| Recipe { calibration: None, ..card.recipe.clone() };
        (binning(self), self.steps) == (binning(other), other.steps)
    }
}

/// What a checkpoint adds to a weights file: vectors as long as the weights, and a record of progress.
#[derive(Default)]
pub struct Extras {
    pub vectors: Vec<(String, Vec<f32>)>,
    pub checkpoint: Option<serde_json::Value>,
}

/// A model for an event camera. It holds no state: any number of `Runner`s can be made from it.
pub type Model = ModelOf<Card>;

/// Checked weights with their card.
#[derive(Clone, Debug)]
pub struct ModelOf<C> {
    pub card: C,
    pub graph: Graph,
    pub weights: Vec<f32>,
    /// Whether the synapses, which are nearly all of a file, are stored as `F16`.
    is_half: bool,
    training_targets: BTreeSet<Fingerprint>,
    /// The file of an earlier release that it came from. It is written as that again, and so keeps its id.
    released_file: Option<Vec<u8>>,
    id: String,
}

fn is_synapses(tensor: &Tensor) -> bool {
    matches!(tensor.role, Role::Weight { .. })
}

fn damaged(cause: impl ToString) -> ModelError {
    ModelError::Damaged(cause.to_string())
}

/// Whether a file could hold these weights.
pub fn in_range(weights: &[f32]) -> bool {
    vectorised!(weights.iter().fold(true, |all, weight| all & (weight.abs() <= MAX_MAGNITUDE)))
}

impl Model {
    /// The file of a built-in model.
    pub fn builtin(name: &str) -> Option<&'static [u8]> {
        match name {
            "transmission" => Some(include_bytes!("../../builtin/transmission.safetensors")),
            "general" => Some(include_bytes!("../../builtin/general.safetensors")),
            "reflection" => Some(include_bytes!("../../builtin/reflection.safetensors")),
            _ => None,
        }
    }

    /// Its name, if it is a built-in model.
    pub fn builtin_name(&self) -> Option<&'static str> {
        let bytes = self.to_bytes();
        BUILTIN_MODELS.iter().copied().find(|name| Self::builtin(name) == Some(&bytes))
    }
}

impl<C: Description> ModelOf<C> {
    pub fn new(card: C, weights: Vec<f32>) -> Result<Self> {
        Self::unchecked(card, weights)?.checked()
    }

    fn unchecked(card: C, weights: Vec<f32>) -> Result<Self> {
        Ok(Self {
            graph: card.describe()?,
            card,
            weights,
            is_half: false,
            training_targets: BTreeSet::new(),
            released_file: None,
            id: String::new(),
        })
    }

    /// Checks the weights, and works out the id.
    fn checked(mut self) -> Result<Self> {
        for tensor in &self.graph.layout.tensors {
            let least = if tensor.role == Role::Variance { 0.0 } else { -MAX_MAGNITUDE };
            if let Some(value) = self.weights[tensor.slot.clone()]
                .iter()
                .find(|value| !(least..=MAX_MAGNITUDE).contains(value))
            {
                let fault = if value.is_finite() { "out of range" } else { "not finite" };
                return Err(damaged(format!("tensor {:?} holds {value}, which is {fault}", tensor.name)));
            }
        }
        self.id = hex(&Sha256::digest(self.to_bytes())[..8]);
        Ok(self)
    }

    /// A model with random weights.
    pub fn untrained(card: C, seed: u64) -> Result<Self> {
        let weights = card.describe()?.layout.initial(seed);
        Self::new(card, weights)
    }

    /// The same model with its synapses rounded to 16 bits, which halves its file.
    pub fn halved(mut self) -> Result<Self> {
        for tensor in self.graph.layout.tensors.iter().filter(|tensor| is_synapses(tensor)) {
            self.weights[tensor.slot.clone()]
                .iter_mut()
                .for_each(|weight| *weight = f16::from_f32(*weight).to_f32());
        }
        Self { is_half: true, released_file: None, ..self }.checked()
    }

    /// The targets that it is known to have learnt from. Empty if its file has no such record.
    pub fn training_targets(&self) -> &BTreeSet<Fingerprint> {
        &self.training_targets
    }

    /// The same model, with more targets in that record.
    pub fn with_training_targets(mut self, targets: impl IntoIterator<Item = Fingerprint>) -> Result<Self> {
        self.training_targets.extend(targets);
        Self { released_file: None, ..self }.checked()
    }

    /// Reads a weights file, or the best weights in a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::read(bytes)?.0)
    }

    pub fn read(bytes: &[u8]) -> Result<(Self, Extras)> {
        let mut container = Container::parse(bytes)?;
        match container.metadata.kind {
            kind if kind == C::KIND => {}
            Kind::Events => return Err(ModelError::NotForSpeckle),
            Kind::Speckle => return Err(ModelError::NotForEvents),
        }
        let mut released_file = None;
        if container.metadata.format_version == FORMAT_VERSION {
            container.verify(&container.checksum())?;
        } else {
            released_file = Some(migration::released_file(&container));
            migration::migrate(&mut container)?;
        }

        let Container { metadata, mut tensors } = container;
        let card = serde_json::from_str(metadata.card.get()).map_err(damaged)?;
        let mut model = Self { is_half: true, released_file, ..Self::unchecked(card, vec![])? };
        for tensor in &model.graph.layout.tensors {
            let name = &tensor.name;
            let stored =
                tensors.remove(name).ok_or_else(|| damaged(format!("tensor {name:?} is missing")))?;
            model.weights.extend(stored.floats(name, &tensor.dimensions)?);
            model.is_half &= !is_synapses(tensor) || stored.dtype == Dtype::F16;
        }
        let checkpoint = metadata.checkpoint.map(|text| serde_json::from_str(text.get())).transpose();
        let mut extras = Extras { vectors: vec![], checkpoint: checkpoint.map_err(damaged)? };
        for (name, stored) in tensors {
            if let Some(short) = name.strip_prefix(CHECKPOINT_PREFIX) {
                extras.vectors.push((short.to_owned(), stored.floats(&name, &[model.weights.len()])?));
            } else if name == TRAINING_TARGETS && stored.dtype == Dtype::U32 {
                let words = stored.bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
                model.training_targets.extend(words.map(Fingerprint));
            } else {
                return Err(damaged(format!("the network has no place for tensor {name:?}")));
            }
        }
        Ok((model.checked()?, extras))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.released_file.clone().unwrap_or_else(|| self.write(&Extras::default()))
    }

    /// A file of the present format.
    pub fn write(&self, extras: &Extras) -> Vec<u8> {
        let mut tensors = BTreeMap::new();
        for tensor in &self.graph.layout.tensors {
            let dtype = if self.is_half && is_synapses(tensor) { Dtype::F16 } else { Dtype::F32 };
            let values = &self.weights[tensor.slot.clone()];
            tensors.insert(
                tensor.name.clone(),
                StoredTensor::of_floats(values, tensor.dimensions.clone(), dtype),
            );
        }
        for (name, values) in &extras.vectors {
            let stored = StoredTensor::of_floats(values, vec![values.len()], Dtype::F32);
            tensors.insert(format!("{CHECKPOINT_PREFIX}{name}"), stored);
        }
        if !self.training_targets.is_empty() {
            let bytes = self.training_targets.iter().flat_map(|target| target.0.to_le_bytes()).collect();
            let stored =
                StoredTensor { dtype: Dtype::U32, dimensions: vec![self.training_targets.len()], bytes };
            tensors.insert(TRAINING_TARGETS.to_owned(), stored);
        }
        let metadata = Metadata {
            format_version: FORMAT_VERSION,
            kind: C::KIND,
            card: to_raw_value(&self.card).expect("a card has only string keys"),
            sha256: None,
            checkpoint: extras.checkpoint.as_ref().map(|json| to_raw_value(json).expect("it is JSON")),
        };
        let mut container = Container { metadata, tensors };
        container.metadata.sha256 = Some(container.checksum());
        container.to_bytes()
    }

    /// The first 16 digits of the SHA-256 of the weights file, as goldeye writes it.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn card(&self) -> &C {
        &self.card
    }

    pub fn parameters(&self) -> usize {
        self.graph.parameters()
    }
}
