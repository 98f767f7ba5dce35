//! Vector maths, matrices, statistics and image scores. Nothing here knows of events, networks or files.

mod aligned;
mod linear;
mod matrix;
mod prefetch;
mod product;
pub mod score;
mod separable;
mod simd;
pub mod statistics;
mod tile;

pub use aligned::Aligned;
#[doc(hidden)]
pub use fearless_simd::dispatch;
pub use linear::{Cholesky, Eigen, Wiener, levelled, ridge_inverse};
pub use matrix::{Matrix, padded, transpose};
pub use prefetch::{prefetch, prefetch_all};
pub use product::{Strided, dense_product, sparse_product, strided_product, transpose_bits};
pub use separable::Separable;
pub use simd::{add_scaled, dot, exp, level, levels, ln, ones, sigmoid, simd_name, sum_by};
pub use statistics::{mix_seeds, quantile};
pub use tile::{TILE, TileFormat, TileFormatError, has_greys, side_of};
