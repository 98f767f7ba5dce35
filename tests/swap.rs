//! Swapping, keeping and rolling back the weights of a running daemon.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use goldeye_events::{Recipe, Size};
use goldeye_proto::Swap;

use crate::common::fixtures::{self, Folder, bins, header, id, recording, row, weights};
use crate::common::{Daemon, fails};
use crate::serve::serve;

fn running(daemon: &Daemon) -> (String, Option<String>) {
    let status = daemon.status();
    (status.model.unwrap().id, status.rollback)
}

/// Serves a pipe, with a state folder and the model that the configuration names.
fn command(folder: &Folder) -> std::process::Command {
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
    let ((old_rows, _), (new_rows, _)) =
        (folder.infer(&recording(2), &weights(1)), folder.infer(&recording(2), &slower));
    let mut daemon = serve(&folder, &["--source", "-"]);
    let (mut socket, mut pipe) = (daemon.socket(""), daemon.stdin());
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
    let (mut stream, mut answer) = (TcpStream::connect(daemon.address).unwrap(), [0; 12]);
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
