//! The virtual bench and its targets, through the public interface.

mod bench;
mod markers;
mod rigs;
mod stack;
mod targets;
mod tiles;
