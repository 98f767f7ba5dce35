//! Memory that all of a thread's layers share, so that it stays in cache.

use std::sync::atomic::AtomicU64;

use goldeye_numerics::Aligned;

pub(super) struct Scratch {
    /// The weights of every pass, in the order of their use.
    pub packed: Aligned<i16>,
    pub currents: Aligned<i16>,
    pub pooled: Box<[AtomicU64]>,
    /// Rows of a module's input or output. Unlike an atomic, a plain copy can be broadcast straight from memory.
    pub numbers: Vec<i16>,
}
