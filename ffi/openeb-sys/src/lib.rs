//! Bindings to goldeye's C shim over OpenEB, loaded at run time.
