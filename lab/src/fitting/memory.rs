//! Whether a run of training fits this machine.

use goldeye_train::Device;

use crate::error::{Result, require};

/// Refuses a run that the kernel would only kill. `options` names those that lower the need.
pub fn check_memory(needed: usize, device: Device, options: &str) -> Result<()> {
    let summary = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = summary
        .strip_prefix("MemTotal:")
        .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    let installed = kib.map_or(u64::MAX, |kib| kib << 10);
    require!(
        Options,
        device != Device::Cpu || (needed as u64) < installed,
        "training would take about {} GiB, and this machine has {}; lower {options}",
        needed >> 30,
        installed >> 30
    );
    Ok(())
}
