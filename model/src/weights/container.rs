//! The safetensors file around a model: its metadata, its checksum and its tensors, not yet given a meaning.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use half::f16;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{FORMAT_VERSION, Kind, damaged};
use crate::error::{ModelError, Result};

const METADATA_KEY: &str = "goldeye";

/// The JSON under `METADATA_KEY`. It is the only key, since safetensors writes several in a random order.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Metadata {
    pub format_version: u32,
    #[serde(default, skip_serializing_if = "Kind::is_events")]
    pub kind: Kind,
    /// Kept as text, which is what the checksum covers.
    pub card: Box<RawValue>,
    /// Other programs may leave it out.
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<RawValue>>,
}

#[derive(Clone)]
pub(super) struct StoredTensor<'a> {
    pub dtype: Dtype,
    pub dimensions: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> StoredTensor<'a> {
    pub fn of_floats(values: &'a [f32], dimensions: Vec<usize>, dtype: Dtype) -> Self {
        const { assert!(cfg!(target_endian = "little")) };
        let bytes = match dtype {
            Dtype::F16 => values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect(),
            _ => Cow::Borrowed(bytemuck::cast_slice(values)),
        };
        Self { dtype, dimensions, bytes }
    }

    pub fn floats(&self, name: &str, dimensions: &[usize]) -> Result<Vec<f32>> {
        let half = |&bytes| f16::from_le_bytes(bytes).to_f32();
        match self.dtype {
            Dtype::F16 if self.dimensions == dimensions => {
                Ok(self.bytes.as_chunks().0.iter().map(half).collect())
            }
            Dtype::F32 if self.dimensions == dimensions => {
                Ok(self.bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
            }
            dtype => Err(damaged(format!(
                "tensor {name:?} is {dtype:?} {:?}, and the network needs F32 or F16 {dimensions:?}",
                self.dimensions
            ))),
        }
    }
}

#[derive(Clone)]
pub(super) struct Container<'a> {
    pub metadata: Metadata,
    pub tensors: BTreeMap<String, StoredTensor<'a>>,
}

pub(super) fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'a> Container<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u64,
        }

        let not_safetensors =
            |error: safetensors::SafeTensorError| ModelError::NotSafetensors(error.to_string());
        let header = SafeTensors::read_metadata(bytes).map_err(not_safetensors)?.1;
        let text =
            header.metadata().as_ref().and_then(|map| map.get(METADATA_KEY)).ok_or(ModelError::Foreign)?;
        let found = serde_json::from_str::<Version>(text).map_err(damaged)?.format_version;
        if found > FORMAT_VERSION.into() {
            return Err(ModelError::Newer { found, known: FORMAT_VERSION });
        }
        let stored = |(name, view): (String, TensorView<'a>)| {
            (
                name,
                StoredTensor {
                    dtype: view.dtype(),
                    dimensions: view.shape().to_vec(),
                    bytes: view.data().into(),
                },
            )
        };
        let tensors = SafeTensors::deserialize(bytes).map_err(not_safetensors)?.tensors();
        Ok(Self {
            metadata: serde_json::from_str(text).map_err(damaged)?,
            tensors: tensors.into_iter().map(stored).collect(),
        })
    }

    /// The SHA-256 of `text`, followed by the tensors' bytes in the order of their names.
    pub fn digest(&self, text: &str) -> String {
        let start = Sha256::new_with_prefix(text);
        hex(&self.tensors.values().fold(start, |hash, tensor| hash.chain_update(&tensor.bytes)).finalize())
    }

    /// Covers the card, a checkpoint's record of progress, and the tensors.
    pub fn checksum(&self) -> String {
        let Metadata { card, checkpoint, .. } = &self.metadata;
        self.digest(&[card.get(), checkpoint.as_deref().map_or("", RawValue::get)].concat())
    }

    pub fn verify(&self, checksum: &str) -> Result<()> {
        match &self.metadata.sha256 {
            Some(stored) if stored != checksum => Err(damaged(
                "its card and tensors do not match their checksum; after editing them, delete `sha256` from the metadata",
            )),
            _ => Ok(()),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, StoredTensor { dtype, dimensions, bytes })| {
            (
                name,
                TensorView::new(*dtype, dimensions.clone(), bytes).expect("the dimensions give the length"),
            )
        });
        let text = serde_json::to_string(&self.metadata).expect("it has only string keys");
        safetensors::serialize(views, Some(HashMap::from([(METADATA_KEY.to_owned(), text)])))
            .expect("the tensors are valid")
    }
}
