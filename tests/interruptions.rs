//! What every command does about a signal, a closed output, or an output that is its own input.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::fixtures::{Folder, header, recording};
use crate::common::{eventually, fails};

/// A mask of signals from the kernel's status of a process, such as those that it catches.
fn has_signal(child: &Child, field: &str, signal: Signal) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    u128::from_str_radix(mask.trim(), 16).unwrap() >> (signal.as_raw() - 1) & 1 == 1
}

fn entries(folder: &Folder) -> usize {
    fs::read_dir(folder.path("")).unwrap().count()
}

#[test]
fn a_signal_stops_each_long_command_and_leaves_nothing_even_if_it_comes_twice() {
    let folder = Folder::default();
    // After its first words the file is a hole, which takes no room and minutes to read.
    let endless = File::options().append(true).open(folder.write("endless.raw", recording(1))).unwrap();
    endless.set_len(1 << 37).unwrap();
    for line in [
        "info endless.raw",
        "convert endless.raw out.csv",
        "hot-pixels endless.raw --out mask.json",
        "simulate --count 1000000 --out out.raw",
        "stimulus --count 100000 --out out",
        "speckle simulate --count 1000000 --iris-mm 1.5 --window 128 --out new/out",
    ] {
        let mut child = folder.command(line).stderr(Stdio::piped()).spawn().unwrap();
        eventually("its handler", || has_signal(&child, "SigCgt:", Signal::TERM).then_some(()));
        for _ in 0..2 {
            kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
            // The kernel merges a signal with one that is still pending.
            while has_signal(&child, "ShdPnd:", Signal::TERM) && !has_ended(&child) {
                std::thread::yield_now();
            }
        }
        let said = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
        assert!(child.wait().unwrap().code() == Some(1) && said.contains("interrupted"), "{line}: {said}");
        assert_eq!(entries(&folder), 1, "{line}");
    }
}

/// Without reaping it, so that its id stays its own.
fn has_ended(child: &Child) -> bool {
    fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap().contains("zombie")
}

#[test]
fn a_signal_ends_the_wait_for_a_silent_pipe() {
    let folder = Folder::default();
    for line in ["dataset - --targets demo --out out.gset", "eval - --targets demo", "convert - out.csv"] {
        let mut child = folder.command(line).stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so the command has begun to read.
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&[header(), vec![0; 2 << 20]].concat()).unwrap();
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        let status = eventually("its end", || child.try_wait().unwrap());
        assert_eq!((status.signal(), entries(&folder)), (Some(Signal::TERM.as_raw()), 0), "{line}");
    }
}

#[test]
fn closed_outputs_change_no_result() {
    let folder = Folder::default();
    folder.write("run.raw", recording(2));
    let closed = || std::io::pipe().unwrap().1;
    for (line, code) in [
        ("info run.raw", 0),
        ("hot-pixels run.raw --min-rate-hz 1e6 --out mask.json", 0),
        ("convert run.raw run.csv", 0),
        ("info missing.raw", 1),
    ] {
        let status = folder.command(line).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
}

#[test]
fn not_even_force_replaces_an_input() {
    let folder = Folder::default();
    let path = folder.write("run.raw", recording(1));
    for command in ["hot-pixels", "calibrate --stimulus .", "dataset", "train"] {
        let said = fails(&mut folder.command(&format!("{command} run.raw --out ./run.raw --force")));
        assert!(said.contains("both read and written"), "{command}: {said}");
    }
    assert_eq!(fs::read(path).unwrap(), recording(1));
}
