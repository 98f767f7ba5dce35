//! Targets of any size and grey, from the stimulus to the stream.

use goldeye_proto::SourceState;

use crate::common::fixtures::{Folder, npy, table};
use crate::common::{Daemon, fails};

const GREY: &str = "--tile-size 20 --grey-levels 4";

#[test]
fn a_grey_tile_of_another_size_goes_from_the_stimulus_to_the_stream() {
    let folder = Folder::default();
    folder.run(&format!(
        "stimulus --targets shapes:3 {GREY} --count 60 --smoothness 0.5 --size 256x256 --out shown"
    ));
    folder.run("simulate --stimulus shown --thickness-mm 6 --out run.raw");
    folder.run("dataset run.raw --stimulus shown --out run.gset");
    let (_, said) = folder.run("train run.gset --width 0.2 --epochs 60 --allow-poor --out grey.safetensors");
    assert!(said.contains("20x20 in 4 greys"), "{said}");

    let scores = folder.json("eval run.gset --model grey.safetensors --json");
    let mse = |method: &str| scores[method]["tile_mse"].as_f64().unwrap();
    assert!(mse("model") < mse("blank") && mse("measured_image") < mse("mean_image"), "{scores}");

    folder.run("infer run.raw --model grey.safetensors --animation --out out");
    assert_eq!(
        ["images", "measured"].map(|name| npy(folder.path(&format!("out/{name}.npy"))).len()),
        [60 * 400; 2]
    );
    assert_ne!(table(folder.path("out/segments.csv"))[0]["expected_iou"], "");

    let daemon = Daemon::start(&["--model", &folder.path("grey.safetensors"), "--thickness-mm", "6"]);
    let model = daemon.status_when(|status| status.source.state == SourceState::Running).model.unwrap();
    assert_eq!((model.tile_size, model.grey_levels), (20, 4));
    let message = daemon.socket("?topics=images").binary();
    assert_eq!((&message[4..8], message.len()), (&[20, 0, 20, 0][..], 32 + 4 * 400));

    for (line, cause) in [
        (
            "eval run.gset",
            "the tile of the model is 28x28 in black and white, and that of run.gset is 20x20 in 4 greys",
        ),
        ("train run.gset --tile-size 32 --out other.safetensors", "leave out --tile-size"),
        ("simulate --tile-size 65 --out other.raw", "16 to 64 pixels"),
        ("simulate --targets shapes:x --out other.raw", "shapes:7"),
    ] {
        let message = fails(&mut folder.command(line));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn nothing_is_scaled_or_thresholded_without_a_word() {
    let folder = Folder::default();
    folder.run(&format!("stimulus --targets shapes {GREY} --count 3 --out shown"));
    let simulate = "simulate --targets shown/targets-idx3-ubyte.gz --count 1 --force --out run.raw";
    let (_, said) = folder.run(simulate);
    assert!(
        said.contains("20 pixels are scaled to a tile of 28") && said.contains("--grey-levels"),
        "{said}"
    );
    let (_, said) = folder.run(&format!("{simulate} {GREY}"));
    assert!(!said.contains("--tile-size") && !said.contains("--grey-levels"), "{said}");
}
