//! Swapping, keeping and rolling back the weights of a running daemon.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use goldeye_events::{Recipe, Size};
use goldeye_proto::{Status, Swap};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::common::fixtures::{self, Folder, bins, header, id, recording, row, weights};
use crate::common::{Daemon, eventually, fails, goldeye, succeeds};
use crate::serve::serve;

fn running(daemon: &Daemon) -> (String, Option<String>) {
    let status = daemon.status();
    (status.model.unwrap().id, status.rollback)
}

/// Serves a pipe, with a state folder and the model that the configuration names.
fn command(folder: &Folder) -> Command {
    let config = "state_dir = 'state'\nsource.input = '-'\nmodel.weights = 'configured.safetensors'";
    let mut command = Daemon::command();
    command.args(["--config", &folder.write("goldeye.toml", config)]);
    command
}

#[test]
fn a_swap_waits_for_the_segment_and_loses_no_bin() {
    let folder = Folder::default();
    let slower = fixtures::weights_for(
        Recipe { bin_us: 2000, grid: Size { width: 32, height: 32 }, ..fixtures::recipe() },
        2,
    );
    let (old_rows, _) = folder.infer(&recording(2), &weights(1));
    let (new_rows, _) = folder.infer(&recording(2), &slower);
    let mut daemon = serve(&folder, &["--source", "-"]);
    let mut socket = daemon.socket("");
    let mut pipe = daemon.stdin();
    pipe.write_all(&[header(), bins(0)[..3].concat()].concat()).unwrap();
    let mut steps: Vec<_> = socket.steps().take(3).collect();

    let swap: Swap = std::thread::scope(|scope| {
        let upload = scope.spawn(|| daemon.put("/api/weights", &slower).json());
        std::thread::sleep(Duration::from_millis(300));
        assert!(!upload.is_finished() && running(&daemon).0 == id(&weights(1)));
        pipe.write_all(&bins(0)[3..].concat()).unwrap();
        upload.join().unwrap()
    });
    assert_eq!(
        swap,
        Swap { id: id(&slower), previous: Some(id(&weights(1))), first_segment: 1, persisted: false }
    );
    assert!(daemon.get("/api/weights").body == slower);
    pipe.write_all(&bins(1).concat()).unwrap();
    drop(pipe);
    steps.extend(socket.steps());
    assert_eq!(steps.iter().map(row).collect::<Vec<_>>(), [&old_rows[..6], &new_rows[3..]].concat());
    assert!(steps.iter().all(|step| (step.model == swap.id) == (step.segment == 1)));
}

#[test]
fn bad_weights_change_nothing() {
    let folder = Folder::default();
    let daemon = serve(&folder, &["--source", &folder.write("run.raw", recording(5)), "--loop"]);
    daemon.status_when(|status| status.totals.steps > 0);
    let good = weights(2);
    let not_finite = [&good[..good.len() - 4], &f32::NAN.to_le_bytes()].concat();
    let wide =
        fixtures::weights_for(Recipe { sensor: Size { width: 64, height: 32 }, ..fixtures::recipe() }, 2);
    let foreign = [&2u64.to_le_bytes(), b"{}".as_slice()].concat();
    for bad in [&[], &good[..good.len() / 2], &recording(1), &foreign, &not_finite, &wide] {
        assert!(!daemon.put("/api/weights", bad).error(422).is_empty());
    }
    let mut stream = TcpStream::connect(daemon.address).unwrap();
    let mut answer = [0; 12];
    write!(stream, "PUT /api/weights HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        .unwrap();
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");
    assert!(daemon.post("/api/weights/rollback").error(409).contains("nothing to roll back"));
    assert_eq!((running(&daemon), daemon.status().totals.swaps), ((id(&weights(1)), None), 0));
}

#[test]
fn swapped_weights_and_their_rollback_survive_a_restart() {
    let folder = Folder::default();
    let [first, second, third] = [1, 2, 3].map(weights);
    folder.write("configured.safetensors", &first);
    let daemon = Daemon::spawn(&mut command(&folder));
    assert!(fails(&mut command(&folder)).contains("another goldeye"));
    for _ in 0..2 {
        assert!(daemon.put("/api/weights", &second).json::<Swap>().persisted);
    }
    drop(daemon);

    let chosen =
        Daemon::spawn(command(&folder).args(["--model", &folder.write("chosen.safetensors", &third)]));
    assert_eq!(running(&chosen), (id(&third), None));
    drop(chosen);

    let daemon = Daemon::spawn(&mut command(&folder));
    assert_eq!(running(&daemon), (id(&second), Some(id(&first))));
    assert_eq!(daemon.post("/api/weights/rollback").json::<Swap>().id, id(&first));
    drop(daemon);

    // Back on the configured model, an edit of the configuration counts again.
    folder.write("configured.safetensors", &third);
    assert_eq!(running(&Daemon::spawn(&mut command(&folder))), (id(&third), Some(id(&second))));

    folder.write("state/weights/state.json", r#"{"version": 2}"#);
    assert!(fails(&mut command(&folder)).contains("version 2"));
}

#[test]
fn a_kill_during_swaps_leaves_whole_weights_and_no_litter() {
    let folder = Folder::default();
    let files = [1, 2, 3].map(weights);
    folder.write("configured.safetensors", &files[0]);
    for round in 0..8 {
        let daemon = Daemon::spawn(&mut command(&folder));
        assert!(files.contains(&daemon.get("/api/weights").body));
        assert!(fs::read_dir(folder.path("state/weights")).unwrap().count() <= 3);
        let mut stream = TcpStream::connect(daemon.address).unwrap();
        let files = &files;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                files.iter().cycle().take(300).try_for_each(|file| {
                    write!(
                        stream,
                        "PUT /api/weights HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
                        file.len()
                    )?;
                    stream.write_all(file)
                })
            });
            daemon.status_when(|status| status.totals.swaps > 0);
            std::thread::sleep(Duration::from_micros(1700 * round));
            drop(daemon);
        });
    }
}

/// Leaves a state in which `weights(3)` runs, and `weights(2)` ran before it. Gives their files.
fn swap_twice(folder: &Folder) -> [String; 2] {
    folder.write("configured.safetensors", weights(1));
    let daemon = Daemon::spawn(&mut command(folder));
    [2, 3].map(|seed| {
        let swap: Swap = daemon.put("/api/weights", weights(seed)).json();
        folder.path(&format!("state/weights/swapped-{}.safetensors", swap.id))
    })
}

fn check_config(folder: &Folder) -> Command {
    let mut command = goldeye();
    command.args(["check-config", &folder.path("goldeye.toml")]);
    command
}

fn warns(status: &Status, words: &str) -> bool {
    status.warnings.iter().any(|warning| warning.contains(words))
}

#[track_caller]
fn assert_both_are_kept(folder: &Folder) {
    for file in [2, 3].map(weights) {
        let kept = fs::read(folder.path(&format!("state/weights/swapped-{}.safetensors", id(&file))));
        assert!(kept.unwrap() == file);
    }
}

#[test]
fn stored_weights_that_were_cut_edited_or_exchanged_are_noticed() {
    let folder = Folder::default();
    let [previous, current] = swap_twice(&folder);
    succeeds(&mut check_config(&folder));
    let other = weights(4);
    let mut edited = weights(3);
    let key = br#"bin_us\":"#;
    let digit = edited.windows(key.len()).position(|bytes| bytes == key).unwrap() + key.len();
    edited[digit] += 1;
    for wrong in [&other[..], &other[..other.len() / 2], &edited] {
        fs::write(&current, wrong).unwrap();
        for mut refusing in [command(&folder), check_config(&folder)] {
            assert!(fails(&mut refusing).contains(&current));
        }
        fs::write(&current, weights(3)).unwrap();

        fs::write(&previous, wrong).unwrap();
        assert!(fails(&mut check_config(&folder)).contains(&previous));
        let status = Daemon::spawn(&mut command(&folder)).status();
        assert!(status.rollback.is_none() && warns(&status, "a rollback is not possible"));
        fs::write(&previous, weights(2)).unwrap();
    }
}

#[test]
fn weights_outlive_the_loss_of_the_state() {
    let folder = Folder::default();
    swap_twice(&folder);
    let whole = fs::read_to_string(folder.path("state/weights/state.json")).unwrap();
    let state = folder.write("state/weights/state.json", &whole[..20]);
    for mut refusing in [command(&folder), check_config(&folder)] {
        assert!(fails(&mut refusing).contains("files beside it are kept"));
    }

    // One wrong digit leaves valid JSON, which no longer names the earlier model.
    fs::write(&state, whole.replace(&id(&weights(2)), "0123456789abcdef")).unwrap();
    let (_, log) = Daemon::spawn(&mut command(&folder)).stop();
    assert!(log.contains(&format!("{}.safetensors is not in use", id(&weights(2)))), "{log}");

    fs::remove_file(state).unwrap();
    let daemon = Daemon::spawn(&mut command(&folder));
    assert_eq!(running(&daemon), (id(&weights(1)), None));
    for seed in 4..8 {
        assert!(daemon.put("/api/weights", weights(seed)).json::<Swap>().persisted);
    }
    assert_both_are_kept(&folder);
    assert_eq!(fs::read_dir(folder.path("state/weights")).unwrap().count(), 5);
}

#[test]
fn a_swap_that_the_model_option_outranks_is_not_called_persisted() {
    let folder = Folder::default();
    swap_twice(&folder);
    let chosen = folder.write("chosen.safetensors", weights(4));
    let daemon = Daemon::spawn(command(&folder).args(["--model", &chosen]));
    for _ in 0..2 {
        let swap: Swap = daemon.put("/api/weights", weights(5)).json();
        assert!(!swap.persisted && warns(&daemon.status(), "--model outranks it"));
        let rollback: Swap = daemon.post("/api/weights/rollback").json();
        assert!(rollback.persisted && !warns(&daemon.status(), "restart"));
    }
    assert_both_are_kept(&folder);
}

#[test]
fn a_rollback_runs_though_no_write_succeeds() {
    let folder = Folder::default();
    swap_twice(&folder);
    let daemon = Daemon::spawn(&mut command(&folder));
    let no_byte = Rlimit { current: Some(0), maximum: Some(0) };
    prlimit(Pid::from_raw(daemon.id() as i32), Resource::Fsize, no_byte).unwrap();
    assert!(daemon.put("/api/weights", weights(4)).error(500).contains("unchanged"));
    let rollback: Swap = daemon.post("/api/weights/rollback").json();
    assert_eq!((rollback.id, rollback.persisted), (id(&weights(2)), false));
    assert!(warns(&daemon.status(), "will not outlive a restart"));
    drop(daemon);
    assert_eq!(running(&Daemon::spawn(&mut command(&folder))), (id(&weights(3)), Some(id(&weights(2)))));
}

/// A disk of 8 MiB on the state folder needs a user namespace, which some kernels deny.
#[test]
fn a_recording_leaves_room_for_a_swap_and_a_rollback_needs_none() {
    let folder = Folder::default();
    fs::create_dir(folder.path("state")).unwrap();
    let on_a_small_disk = |inner: Command| {
        let mut outer = Command::new("unshare");
        outer.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@""#]);
        outer.arg(folder.path("state")).arg(inner.get_program()).args(inner.get_args());
        outer
    };
    if !on_a_small_disk(Command::new("true")).status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this kernel lets no user mount a disk");
    }
    folder.write("configured.safetensors", weights(1));
    let mut serve = command(&folder);
    serve.args(["--record", "--results-dir", &folder.path("state/results")]);
    let mut daemon = Daemon::spawn(&mut on_a_small_disk(serve));
    let disk = format!("/proc/{}/root{}", daemon.id(), folder.path("state"));
    let mut pipe = daemon.stdin();
    pipe.write_all(&recording(1)).unwrap();
    // The last time word over and over: darkness, which costs no step.
    let darkness = recording(1).last_chunk::<4>().unwrap().repeat(3 << 20);
    pipe.write_all(&[darkness, bins(1).concat()].concat()).unwrap();
    let status = daemon.status_when(|status| !status.recording.on && status.totals.segments == 2);
    assert!(status.recording.error.unwrap().contains("that a recording leaves free"));
    assert!((5 << 20..=6 << 20).contains(&status.recording.bytes), "{}", status.recording.bytes);
    let log = format!("{disk}/results/results-000001.jsonl");
    eventually("the log", || (fs::read_to_string(&log).ok()?.lines().count() == 2).then_some(()));
    assert!(daemon.put("/api/weights", weights(2)).json::<Swap>().persisted);

    assert!(fs::write(format!("{disk}/other"), vec![1; 8 << 20]).is_err());
    assert!(daemon.put("/api/weights", weights(3)).error(500).contains("unchanged"));
    assert!(daemon.put("/api/recording", r#"{"on": true}"#).error(500).contains("the disk is full"));
    pipe.write_all(&bins(2).concat()).unwrap();
    daemon.status_when(|status| status.losses.dropped_results == 1 && warns(status, "nearly full"));
    for seed in [1, 2, 1] {
        let rollback: Swap = daemon.post("/api/weights/rollback").json();
        assert_eq!((rollback.id, rollback.persisted), (id(&weights(seed)), true));
    }
    succeeds(Command::new("cp").args(["-r", &format!("{disk}/weights"), &folder.path("state")]));
    drop(daemon);
    assert_eq!(running(&Daemon::spawn(&mut command(&folder))), (id(&weights(1)), Some(id(&weights(2)))));
}

#[test]
fn the_configuration_and_the_state_folder_of_a_release_open_whole() {
    const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/released");
    const SWAPPED: &str =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../models/paper-small-transmission.safetensors");
    const SWAPPED_ID: &str = "64a717a82b0d274f";
    const TOKEN: &str = "0123456789abcdef";
    let folder = Folder::default();
    let stored = ["goldeye.toml", "state/weights/state.json", "state/results/results-000001.jsonl"];
    let read = |root: &str| stored.map(|name| fs::read(format!("{root}/{name}")).unwrap());
    for name in ["state/weights", "state/results"] {
        fs::create_dir_all(folder.path(name)).unwrap();
    }
    for (name, bytes) in stored.into_iter().zip(read(RELEASED)) {
        folder.write(name, bytes);
    }
    fs::copy(SWAPPED, folder.path(&format!("state/weights/swapped-{SWAPPED_ID}.safetensors"))).unwrap();
    folder.write("token", TOKEN);
    folder.write("bench.bias", "1477 % bias_fo\n");
    succeeds(&mut check_config(&folder));

    let daemon = Daemon::start(&["--config", &folder.path("goldeye.toml")]);
    let call =
        |method, path| daemon.call(method, path, &[("Authorization", &format!("Bearer {TOKEN}"))], &[]);
    let status: Status = call("GET", "/api/status").json();
    assert_eq!(status.model.unwrap().id, SWAPPED_ID);
    assert!(read(&folder.path("")) == read(RELEASED));
    let rollback: Swap = call("POST", "/api/weights/rollback").json();
    assert!(rollback.persisted && rollback.id == id(goldeye_model::Model::builtin("transmission").unwrap()));
}
