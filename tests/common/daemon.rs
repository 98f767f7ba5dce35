//! A running `goldeye serve`, with HTTP and websocket clients.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use goldeye_proto::{Message, Status, Step};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use tungstenite::WebSocket;
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, eventually, goldeye};

/// Killed when dropped.
pub struct Daemon {
    child: Child,
    log: Option<JoinHandle<String>>,
    pub address: SocketAddr,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub struct Socket(pub WebSocket<TcpStream>);

impl Daemon {
    /// Starts `goldeye serve` with these arguments on a free port.
    pub fn start(args: &[&str]) -> Self {
        Self::spawn(Self::command().args(args))
    }

    /// The command that `start` runs, for a test that sets its environment or folder.
    pub fn command() -> Command {
        let mut command = goldeye();
        command.args(["serve", "--listen", "127.0.0.1:0"]);
        command
    }

    /// Starts the command, and waits until it listens.
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut log = String::new();
        let port = lines.find_map(|line| {
            log += &format!("{line}\n");
            let (_, address) = line.split_once("listening on http://")?;
            Some(address.split_whitespace().next()?.parse::<SocketAddr>().ok()?.port())
        });
        let Some(port) = port else { panic!("the daemon exited with {:?}: {log}", child.wait()) };
        let log = std::thread::spawn(move || lines.fold(log, |log, line| log + &line + "\n"));
        Self { child, log: Some(log), address: (Ipv4Addr::LOCALHOST, port).into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The input of `--source -`. Dropping it ends the stream.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let mut request = Request::builder().method(method).uri(self.url(path));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let answer = match method {
            "GET" => agent.run(request.body(()).unwrap()),
            _ => agent.run(request.body(body).unwrap()),
        };
        let (parts, mut body) = answer.unwrap().into_parts();
        let body = body.with_config().limit(u64::MAX).read_to_vec().unwrap();
        Answer { status: parts.status.as_u16(), headers: parts.headers, body }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, &[], &[])
    }

    pub fn put(&self, path: &str, body: impl AsRef<[u8]>) -> Answer {
        self.call("PUT", path, &[], body.as_ref())
    }

    pub fn post(&self, path: &str) -> Answer {
        self.call("POST", path, &[], &[])
    }

    pub fn status(&self) -> Status {
        self.get("/api/status").json()
    }

    /// The first status that meets the condition.
    #[track_caller]
    pub fn status_when(&self, condition: impl Fn(&Status) -> bool) -> Status {
        eventually("a status", || Some(self.status()).filter(&condition))
    }

    /// Opens `/ws` with a query such as `?topics=steps`, or none, and reads its `hello`.
    pub fn socket(&self, query: &str) -> Socket {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let url = format!("ws://{}/ws{query}", self.address);
        let mut socket = Socket(tungstenite::client(url, stream).unwrap().0);
        assert!(matches!(socket.message(), Message::Hello { .. }));
        socket
    }

    /// Stops it as systemd would, and gives its exit status and log.
    pub fn stop(self) -> (ExitStatus, String) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait()
    }

    /// Waits for it to exit by itself, and gives its exit status and log.
    pub fn wait(mut self) -> (ExitStatus, String) {
        let status = eventually("the daemon to exit", || self.child.try_wait().unwrap());
        (status, self.log.take().unwrap().join().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Answer {
    /// The body of a 200 answer.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The cause in an error answer with this status.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice::<goldeye_proto::Error>(&self.body).unwrap().error
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Socket {
    /// The next text message.
    pub fn message(&mut self) -> Message {
        loop {
            if let tungstenite::Message::Text(text) = self.0.read().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    /// The next binary message.
    pub fn binary(&mut self) -> Vec<u8> {
        loop {
            if let tungstenite::Message::Binary(bytes) = self.0.read().unwrap() {
                return bytes.into();
            }
        }
    }

    /// The steps up to the end of the recording. None may be missed.
    pub fn steps(&mut self) -> impl Iterator<Item = Step> {
        std::iter::from_fn(|| {
            loop {
                match self.message() {
                    Message::Step(step) => return Some(step),
                    Message::End => return None,
                    Message::Lagged { missed_steps } => panic!("missed {missed_steps} steps"),
                    _ => {}
                }
            }
        })
    }
}
