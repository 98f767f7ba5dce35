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
        ("[source]\r\nspeed = 2,5", "decimal point"),
        ("Bench 2\r[source]", "a title needs a #"),
        ("; bench 2", "a comment starts with #"),
        ("[source]\ninput = \u{201c}bench\u{201d}", "curly quotes"),
        ("version =\u{a0}1", "no-break space"),
        ("version = 1;", "nothing may follow"),
        (r#"state_dir = "C:\Users""#, "single quotes"),
        ("[source]\nmax_lag_ms = '5'", "a whole number, without quotes"),
        ("[http]\nallowed_hosts = 'bench'", "square brackets"),
        ("[trigger]\nedge = 'Rising'", "expected `rising` or `falling`"),
        ("state_dir = ''", "a path in it is empty"),
        ("state_dir = 'goldeye.toml/state'", "is a file"),
        ("[recording]\ndir = 'goldeye.toml'", "is a file"),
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

#[test]
fn files_as_people_save_them_are_valid() {
    let folder = Folder::default();
    let home = Folder::default();
    home.write("a.raw", recording(1));
    home.write("small.safetensors", weights(1));
    let text = "[source]\ninput = '~/a.raw'\n[model]\nweights = '~/small.safetensors'\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.replace('\n', "\r").into_bytes(), [b"# 5 \xB5s\n", text.as_bytes()].concat(), utf16] {
        let file = folder.write("goldeye.toml", bytes);
        succeeds(goldeye().args(["check-config", &file]).env("HOME", home.path("")));
    }
    let file = folder.write("goldeye.toml", b"state_dir = 'm\xFCller'");
    assert!(fails(goldeye().args(["check-config", &file])).contains("save the file as UTF-8"));
}
