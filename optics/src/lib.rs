//! The virtual bench: simulated light, and the bytes that a camera would make of it.
