//! Finds out from the USB bus why OpenEB lists no camera, since OpenEB does not say.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::CameraError;

const DEVICES: &str = "/sys/bus/usb/devices";
const NODES: &str = "/dev/bus/usb";

const EVK1: &str = "a Gen3 EVK1 needs OpenEB 3.1.2 with its plugins";

const MAKERS_PLUGIN: &str = "it needs its maker's plugin, and the OpenEB which that was built for";
/// The subclass of the USB interface of an EVK3 or EVK4. An EVK1 with the same id has another.
const TREUZELL_SUBCLASS: &str = "19";

/// The USB ids of event cameras, and the OpenEB that each needs.
const CAMERAS: [(&str, &str); 10] = [
    ("04b4:00bc", EVK1),
    ("04b4:00f1", EVK1),
    ("04b4:00f4", "a Gen3 EVK1 needs OpenEB 3.1.2 with its plugins, and an EVK3 works with 3.1, 4.6 or 5.x"),
    ("04b4:00f5", "for an EVK4, install OpenEB 4.6 or 5.x with its plugins"),
    ("03fd:5832", "for an EVK2, install OpenEB 3.1 or 4.6 with its plugins"),
    ("1fc9:5838", "install OpenEB 5.x with its plugins"),
    ("31f7:0002", MAKERS_PLUGIN),
    ("31f7:0003", MAKERS_PLUGIN),
    ("31f7:0004", MAKERS_PLUGIN),
    ("1409:8e00", MAKERS_PLUGIN),
];

/// The reason that OpenEB `version` lists no camera.
pub fn diagnose(version: &str) -> CameraError {
    diagnose_in(Path::new(DEVICES), Path::new(NODES), version)
}

fn diagnose_in(devices: &Path, nodes: &Path, version: &str) -> CameraError {
    let mut folders: Vec<PathBuf> =
        fs::read_dir(devices).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let diagnose = |folder: &PathBuf| {
        let read = |name| Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned());
        let usb_id = format!("{}:{}", read("idVendor")?, read("idProduct")?);
        let &(_, needs) = CAMERAS.iter().find(|(id, _)| *id == usb_id)?;
        let node = nodes.join(format!("{:0>3}/{:0>3}", read("busnum")?, read("devnum")?));
        Some(if rustix::fs::access(&node, Access::READ_OK | Access::WRITE_OK).is_err() {
            CameraError::NoPermission(node)
        } else if is_claimed(folder) {
            CameraError::Busy(node)
        } else if usb_id.starts_with("04b4:") && is_evk3_or_4(folder) && !version.starts_with("3.") {
            CameraError::OldFirmware { version: version.into() }
        } else {
            CameraError::WrongOpenEb { version: version.into(), usb_id, needs }
        })
    };
    folders.iter().find_map(diagnose).unwrap_or(CameraError::NoCamera)
}

/// An interface that a program has claimed through libusb is bound to the driver `usbfs`.
fn is_claimed(device: &Path) -> bool {
    interface_files(device, "driver")
        .any(|path| fs::read_link(path).is_ok_and(|link| link.ends_with("usbfs")))
}

fn is_evk3_or_4(device: &Path) -> bool {
    interface_files(device, "bInterfaceSubClass")
        .any(|path| fs::read_to_string(path).is_ok_and(|subclass| subclass.trim() == TREUZELL_SUBCLASS))
}

fn interface_files(device: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(device).into_iter().flatten().flatten().map(move |entry| entry.path().join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_of_the_bus_has_its_own_remedy() {
        let root = tempfile::tempdir().unwrap();
        let devices = root.path().join("devices");
        let nodes = root.path().join("nodes");
        let remedy = || diagnose_in(&devices, &nodes, "5.1.1").to_string();
        let plug_in = |port: &str, vendor, product| {
            fs::create_dir_all(devices.join(port).join("interface")).unwrap();
            for (name, text) in
                [("idVendor", vendor), ("idProduct", product), ("busnum", "2"), ("devnum", "17")]
            {
                fs::write(devices.join(port).join(name), format!("{text}\n")).unwrap();
            }
        };
        assert!(remedy().starts_with("no camera is connected"));
        plug_in("1-1", "046d", "c077");
        assert!(remedy().starts_with("no camera is connected"));

        plug_in("2-1", "04b4", "00f1");
        assert!(remedy().contains("nodes/002/017; install goldeye's udev rule"), "{}", remedy());

        fs::create_dir_all(nodes.join("002")).unwrap();
        fs::write(nodes.join("002/017"), "").unwrap();
        assert!(remedy().starts_with("OpenEB 5.1.1 does not drive the camera with USB id 04b4:00f1"));
        assert!(remedy().contains("needs OpenEB 3.1.2"));

        plug_in("2-1", "04b4", "00f4");
        assert!(remedy().contains("needs OpenEB 3.1.2"));
        fs::write(devices.join("2-1/interface/bInterfaceSubClass"), "19\n").unwrap();
        assert!(remedy().contains("firmware is below 3.8.0"), "{}", remedy());

        std::os::unix::fs::symlink("../drivers/usbfs", devices.join("2-1/interface/driver")).unwrap();
        assert!(remedy().starts_with("another program holds the camera"));
    }

    #[test]
    fn the_udev_rule_admits_every_camera() {
        for (vendor, product) in CAMERAS.iter().filter_map(|(id, _)| id.split_once(':')) {
            let mut rules = include_str!("../../../systemd/70-goldeye.rules").lines();
            assert!(rules.any(|rule| rule.contains(vendor) && rule.contains(product)), "{vendor}:{product}");
        }
    }
}
