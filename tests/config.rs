//! The configuration file and `goldeye check-config`.

use crate::common::fixtures::{Folder, recording, weights};
use crate::common::{Daemon, fails, goldeye, succeeds};

#[test]
fn each_fault_is_named_with_its_remedy() {
    let folder = Folder::default();
    for (text, cause) in [
        (
            "[http]\n\nlisen = '127.0.0.1:1'",
            "line 3: unknown key `lisen`; the nearest valid one is `listen` (",
        ),
        ("[http]\nMax-Clients = 3", "the nearest valid one is `max_clients`"),
        ("listen = '127.0.0.1:1'", "the nearest valid one is `listen` in [http]"),
        ("[http]\nstate_dir = 'state'", "`state_dir`, above the first section"),
        ("[sorce]\ninput = 'bench'", "the nearest valid one is `source`"),
        ("[recording]\ndri = 'a'", "the nearest valid one is `dir`"),
        ("[camera]\nbias_fiel = 'a'", "the nearest valid one is `bias_file`"),
        ("version = 2\nnovelty = true", "it has version 2, and this goldeye reads version 1"),
        ("[model]\nengine = 'fast'", "spike or candle"),
        ("[model]\nthreads = 0", "model.threads"),
        ("[model]\nweights = 'missing.safetensors'", "missing.safetensors"),
        ("[source]\nspeed = nan", "speed"),
        ("[source]\ninput = bench", "line 2"),
        ("[trigger]\nchannel = 99", "trigger channel"),
        ("[http]\nlisten = '8640'", "an address and a port"),
        ("[http]\nallowed_hosts = ['http://bench']", "bare name"),
    ] {
        let message = fails(goldeye().args(["check-config", &folder.write("goldeye.toml", text)]));
        assert!(message.contains(cause) && message.contains("goldeye.toml"), "{message}");
    }
}

#[test]
fn a_token_written_into_the_file_is_not_repeated() {
    let folder = Folder::default();
    let message = fails(
        goldeye().args(["check-config", &folder.write("goldeye.toml", "[http]\ntoken = 'hunter2222'")]),
    );
    assert!(message.contains("`token_file`") && !message.contains("hunter"), "{message}");
}

#[test]
fn paths_start_at_the_file_and_options_outrank_it() {
    let folder = Folder::default();
    folder.write("a.raw", recording(1));
    folder.write("small.safetensors", weights(1));
    let text = "\u{feff}version = 1\r\n[source]\r\ninput = 'a.raw'\r\nspeed = 2\r\n\r\n[model]\r\nweights = 'small.safetensors'\r\nengine = 'candle'\r\n";
    let file = folder.write("goldeye.toml", text);
    assert!(succeeds(goldeye().args(["check-config", &file])).ends_with("is valid\n"));
    let status = Daemon::start(&["--config", &file]).status();
    assert_eq!((status.source.name.as_str(), status.model.unwrap().engine.as_str()), ("a.raw", "candle"));
    let other = folder.write("b.raw", recording(1));
    let status = Daemon::start(&["--config", &file, "--source", &other, "--engine", "spike"]).status();
    assert_eq!((status.source.name.as_str(), status.model.unwrap().engine.as_str()), ("b.raw", "spike"));
}
