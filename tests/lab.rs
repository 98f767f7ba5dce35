//! `goldeye stimulus` and `calibrate`, with the virtual bench as the display.

use std::fs;

use crate::common::fails;
use crate::common::fixtures::Folder;

#[test]
fn a_calibration_finds_the_pose_and_the_timing_of_either_display() {
    let folder = Folder::default();
    for (display, pose, mirrored, turn_deg, scale) in [
        ("dmd", "--mirror --turn-deg -25 --scale 0.8", true, -25.0, 0.8),
        ("eink", "--turn-deg 170 --scale 1.1", false, 170.0, 1.1),
    ] {
        folder.run(&format!("stimulus --pattern grid --display {display} --size 320x256 --force --out grid"));
        folder.run(&format!(
            "simulate --stimulus grid {pose} --lead-us 41000 --frame-us 12500 --force --out grid.raw"
        ));
        let found = folder.json("calibrate grid.raw --stimulus grid --force --out calibration.json");
        let number = |key: &str| found[key].as_f64().unwrap();
        assert!(found["mirrored"] == mirrored && (number("turn_deg") - turn_deg).abs() < 1.0, "{found}");
        assert!((number("mm_per_pixel") * scale / 0.5 - 1.0).abs() < 0.02, "{found}");
        assert!(found["delay_us"] == 41_000 && found["frame_us"] == 12_500, "{found}");
    }

    folder.run("stimulus --size 320x256 --count 4 --out moved");
    folder.run("simulate --stimulus moved --out moved.raw");
    let line = "dataset moved.raw --stimulus moved --calibration calibration.json --out moved.gset";
    assert!(fails(&mut folder.command(line)).contains("calibrate again"));
    folder.run("stimulus --pattern blink --size 320x256 --out blink");
    folder.run("simulate --stimulus blink --out blink.raw");
    assert!(
        fails(&mut folder.command("calibrate blink.raw --stimulus blink --out other.json"))
            .contains("nothing moves")
    );
}

#[test]
fn a_batch_comes_out_the_same_alone_and_replaces_only_a_stimulus() {
    let folder = Folder::default();
    let read = |name: &str| fs::read(folder.path(name)).unwrap();
    folder.run("stimulus --size 1920x1080 --count 5 --batch-size 2 --frames 3 --seed 4 --out all");
    folder.run("stimulus --size 1920x1080 --first 2 --count 2 --frames 3 --seed 4 --out again");
    assert_eq!(read("all/batch-001.csv"), read("again/batch-000.csv"));
    let picture = read("all/batch-001/00001-002.png");
    // Width, height, bit depth and colour type.
    assert_eq!(picture[16..26], [0, 0, 7, 128, 0, 0, 4, 56, 1, 0]);
    assert_eq!(picture, read("again/batch-000/00001-002.png"));

    folder.write("all/batch-002/mine.raw", "a recording");
    assert!(fails(&mut folder.command("stimulus --out all")).contains("--force"));
    assert!(fails(&mut folder.command("simulate --stimulus all --out x.raw")).contains("batch-000.raw"));
    folder.run("stimulus --count 1 --frames 2 --force --out all");
    assert_eq!(read("all/batch-002/mine.raw"), b"a recording");
    assert!(
        ["all/batch-001", "all/batch-000/00000-002.png"]
            .iter()
            .all(|old| !fs::exists(folder.path(old)).unwrap())
    );
    assert!(fails(&mut folder.command("stimulus --range-mm 30 --out wide")).contains("--range-mm"));
}
