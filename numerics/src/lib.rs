//! Vector maths, matrices, statistics and image scores. Nothing here knows of events, networks or files.

mod aligned;
mod cholesky;
mod matrix;
mod product;
pub mod score;
mod separable;
mod simd;
pub mod statistics;

pub use aligned::Aligned;
pub use cholesky::{Cholesky, dot};
#[doc(hidden)]
pub use fearless_simd::dispatch;
pub use matrix::{Matrix, padded, transpose};
pub use product::{Strided, dense_product, sparse_product, strided_product, transpose_bits};
pub use score::TILE;
pub use separable::Separable;
pub use simd::{add_scaled, exp, level, levels, ones, sigmoid, simd_name, sum_by};
pub use statistics::{mix_seeds, quantile};
