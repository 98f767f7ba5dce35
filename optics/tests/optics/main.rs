//! The virtual bench and its targets, through the public interface.

mod bench;
mod targets;
mod waves;
