//! A model, and its safetensors file.

use std::borrow::Cow;
use std::collections::HashMap;

use goldeye_events::Recipe;
use goldeye_numerics::vectorised;
use half::f16;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::card::Card;
use crate::error::{ModelError, Result};
use crate::net::{Graph, MAX_WEIGHTS, Role, Tensor};

/// The version of weights files and of checkpoints, which are weights files with more in them.
pub const FORMAT_VERSION: u32 = 4;
/// No weights file is larger. A checkpoint may be four times as large.
pub const MAX_FILE_BYTES: usize = 4 * MAX_WEIGHTS + (8 << 20);
pub const BUILTIN_MODELS: &[&str] = &["transmission", "reflection"];
const METADATA_KEY: &str = "goldeye";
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

/// The JSON under `METADATA_KEY`. It is the only key, since safetensors writes several in a random order.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata<C> {
    format_version: u32,
    #[serde(default, skip_serializing_if = "Kind::is_events")]
    kind: Kind,
    card: C,
    /// Of the tensors' bytes, in the order of their names. Other programs may leave it out.
    sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<serde_json::Value>,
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
    /// That of its file, which it is written in again so that its id stays the same.
    pub form: Form,
    id: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub version: u32,
    /// Whether the synapses, which are nearly all of a file, are stored as `F16`.
    is_half: bool,
}

fn is_synapses(tensor: &Tensor) -> bool {
    matches!(tensor.role, Role::Weight { .. })
}

fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn checksum(tensors: &mut [(String, TensorView)]) -> String {
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    hex(&tensors.iter().fold(Sha256::new(), |hash, (_, view)| hash.chain_update(view.data())).finalize())
}

fn damaged(cause: impl ToString) -> ModelError {
    ModelError::Damaged(cause.to_string())
}

fn floats(name: &str, view: &TensorView, dimensions: &[usize]) -> Result<Vec<f32>> {
    if ![Dtype::F32, Dtype::F16].contains(&view.dtype()) || view.shape() != dimensions {
        let found = format!("{:?} {:?}", view.dtype(), view.shape());
        return Err(damaged(format!(
            "tensor {name:?} is {found}, and the network needs F32 or F16 {dimensions:?}"
        )));
    }
    Ok(match view.dtype() {
        Dtype::F16 => {
            view.data().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect()
        }
        _ => view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
    })
}

/// Whether a file could hold these weights.
pub fn in_range(weights: &[f32]) -> bool {
    vectorised!(weights.iter().fold(true, |all, weight| all & (weight.abs() <= MAX_MAGNITUDE)))
}

impl Model {
    /// The file of a built-in model.
    pub fn builtin(name: &str) -> Option<&'static [u8]> {
        match name {
            "transmission" => Some(include_bytes!("../builtin/transmission.safetensors")),
            "reflection" => Some(include_bytes!("../builtin/reflection.safetensors")),
            _ => None,
        }
    }

    pub fn is_builtin(&self) -> bool {
        let bytes = self.to_bytes();
        BUILTIN_MODELS.iter().any(|name| Self::builtin(name) == Some(&bytes))
    }
}

impl<C: Description> ModelOf<C> {
    pub fn new(card: C, weights: Vec<f32>) -> Result<Self> {
        Self::in_form(card, weights, Form { version: FORMAT_VERSION, is_half: false })
    }

    fn in_form(card: C, weights: Vec<f32>, form: Form) -> Result<Self> {
        let graph = card.describe()?;
        for tensor in &graph.layout.tensors {
            let least = if tensor.role == Role::Variance { 0.0 } else { -MAX_MAGNITUDE };
            if let Some(value) =
                weights[tensor.slot.clone()].iter().find(|value| !(least..=MAX_MAGNITUDE).contains(value))
            {
                let fault = if value.is_finite() { "out of range" } else { "not finite" };
                return Err(damaged(format!("tensor {:?} holds {value}, which is {fault}", tensor.name)));
            }
        }
        let mut model = Self { card, graph, weights, form, id: String::new() };
        model.id = hex(&Sha256::digest(model.to_bytes())[..8]);
        Ok(model)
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
        Self::in_form(self.card, self.weights, Form { version: FORMAT_VERSION, is_half: true })
    }

    /// Reads a weights file, or the best weights in a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::read(bytes)?.0)
    }

    pub fn read(bytes: &[u8]) -> Result<(Self, Extras)> {
        let not_safetensors =
            |error: safetensors::SafeTensorError| ModelError::NotSafetensors(error.to_string());
        let header = SafeTensors::read_metadata(bytes).map_err(not_safetensors)?.1;
        let text =
            header.metadata().as_ref().and_then(|map| map.get(METADATA_KEY)).ok_or(ModelError::Foreign)?;
        let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(found) = json["format_version"].as_u64().filter(|&found| found > FORMAT_VERSION.into()) {
            return Err(ModelError::Newer { found, known: FORMAT_VERSION });
        }
        match json.get("kind").map(Kind::deserialize).transpose().map_err(damaged)?.unwrap_or_default() {
            kind if kind == C::KIND => {}
            Kind::Events => return Err(ModelError::NotForSpeckle),
            Kind::Speckle => return Err(ModelError::NotForEvents),
        }
        let Metadata::<C> { format_version, card, sha256, checkpoint, .. } =
            serde_json::from_value(json).map_err(damaged)?;

        let file = SafeTensors::deserialize(bytes).map_err(not_safetensors)?;
        let (mut weights, mut form) = (Vec::new(), Form { version: format_version, is_half: true });
        for tensor in &card.describe()?.layout.tensors {
            let view = file
                .tensor(&tensor.name)
                .map_err(|_| damaged(format!("tensor {:?} is missing", tensor.name)))?;
            weights.extend(floats(&tensor.name, &view, &tensor.dimensions)?);
            form.is_half &= !is_synapses(tensor) || view.dtype() == Dtype::F16;
        }
        let (model, mut tensors) = (Self::in_form(card, weights, form)?, file.tensors());
        let is_known = |name: &str| {
            name.starts_with("checkpoint.")
                || model.graph.layout.tensors.iter().any(|tensor| tensor.name == name)
        };
        if let Some((name, _)) = tensors.iter().find(|(name, _)| !is_known(name)) {
            return Err(damaged(format!("the network has no place for tensor {name:?}")));
        }
        if sha256.is_some_and(|expected| expected != checksum(&mut tensors)) {
            return Err(damaged(
                "its tensors do not match their checksum; after editing them, delete `sha256` from the metadata",
            ));
        }
        let vectors = tensors.iter().filter_map(|(name, view)| {
            let short = name.strip_prefix("checkpoint.")?.to_owned();
            Some(floats(name, view, &[model.weights.len()]).map(|values| (short, values)))
        });
        let vectors = vectors.collect::<Result<_>>()?;
        Ok((model, Extras { vectors, checkpoint }))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.write(&Extras::default())
    }

    pub fn write(&self, extras: &Extras) -> Vec<u8> {
        const { assert!(cfg!(target_endian = "little")) };
        let layout = &self.graph.layout.tensors;
        let encode = |tensor: &Tensor| match &self.weights[tensor.slot.clone()] {
            values if self.form.is_half && is_synapses(tensor) => {
                (Dtype::F16, values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect())
            }
            values => (Dtype::F32, Cow::Borrowed(bytemuck::cast_slice(values))),
        };
        let encoded: Vec<(Dtype, Cow<[u8]>)> = layout.iter().map(encode).collect();
        let view = |dtype, dimensions, bytes| {
            TensorView::new(dtype, dimensions, bytes).expect("the layout gives the length")
        };
        let own = layout.iter().zip(&encoded).map(|(tensor, (dtype, bytes))| {
            (tensor.name.clone(), view(*dtype, tensor.dimensions.clone(), bytes))
        });
        let more = extras.vectors.iter().map(|(name, values)| {
            (format!("checkpoint.{name}"), view(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values)))
        });
        let mut tensors: Vec<_> = own.chain(more).collect();
        let metadata = Metadata {
            format_version: self.form.version,
            kind: C::KIND,
            card: self.card.clone(),
            sha256: Some(checksum(&mut tensors)),
            checkpoint: extras.checkpoint.clone(),
        };
        let text = serde_json::to_string(&metadata).expect("a card has only string keys");
        safetensors::serialize(tensors, Some(HashMap::from([(METADATA_KEY.to_owned(), text)])))
            .expect("the tensors are valid")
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
