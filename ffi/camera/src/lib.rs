//! A safe Prophesee camera over the OpenEB shim.
