//! Whether a run of training fits this machine.

use goldeye_train::Device;

use crate::error::{Result, require};

/// Refuses a run that would only be killed for want of memory. `options` names those that lower the need.
pub fn check_memory(needed: usize, device: Device, options: &str) -> Result<()> {
    match device.free_gpu_bytes()? {
        Some(free) => check(needed, free, "the GPU has free", options),
        None => check(needed, installed_bytes().unwrap_or(usize::MAX), "this machine has", options),
    }
}

fn installed_bytes() -> Option<usize> {
    let summary = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib: usize = summary.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(kib << 10)
}

fn check(needed: usize, available: usize, whose: &str, options: &str) -> Result<()> {
    let gib = |bytes: usize| bytes as f64 / f64::from(1 << 30);
    require!(
        Options,
        needed < available,
        "training would take about {:.1} GiB, more than the {:.1} that {whose}; lower {options}",
        gib(needed),
        gib(available)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_does_not_fit_is_refused_with_both_sizes() {
        assert!(check(3 << 30, 4 << 30, "the GPU has free", "--group").is_ok());
        assert_eq!(
            check(9 << 29, 4 << 30, "the GPU has free", "--group").unwrap_err().to_string(),
            "training would take about 4.5 GiB, more than the 4.0 that the GPU has free; lower --group"
        );
    }
}
