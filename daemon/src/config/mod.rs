//! The daemon's settings: a TOML file, with the command line on top.

mod explain;

use std::fmt;
use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_camera::CameraSettings;
use goldeye_events::{Recipe, Size};
use goldeye_io::output::folder_of;
use goldeye_io::text;
use goldeye_lab::recording::is_pipe;
use goldeye_lab::weights;
use goldeye_model::{Engine, MAX_THREADS};
use goldeye_options::TriggerArgs;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const VERSION: i64 = 1;
const MAX_FILE_MIB: u64 = 1;
const MIN_TOKEN_CHARS: usize = 8;
/// In place of a model: run the set-up view alone.
pub const NO_MODEL: &str = "none";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: Option<i64>,
    pub state_dir: Option<PathBuf>,
    pub source: SourceConfig,
    pub camera: CameraSettings,
    pub trigger: TriggerArgs,
    pub model: ModelConfig,
    pub http: HttpConfig,
    pub recording: RecordingConfig,
    pub results: ResultsConfig,
    pub teach: TeachConfig,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceConfig {
    pub input: Input,
    pub speed: Option<f64>,
    #[serde(rename = "loop")]
    pub repeat: bool,
    pub live: bool,
    pub max_lag_ms: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub weights: PathBuf,
    #[serde(serialize_with = "engine_name", deserialize_with = "engine_by_name")]
    pub engine: Engine,
    pub threads: u16,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    pub listen: String,
    pub token_file: Option<PathBuf>,
    pub allowed_hosts: Vec<String>,
    pub max_clients: u16,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordingConfig {
    pub dir: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResultsConfig {
    pub log: bool,
    pub dir: Option<PathBuf>,
    pub max_mb: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TeachConfig {
    pub dir: Option<PathBuf>,
    pub max_mb: u32,
}

fn engine_name<S: Serializer>(engine: &Engine, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(engine.name())
}

fn engine_by_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Engine, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

/// Where the events come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "PathBuf")]
pub enum Input {
    Bench,
    Camera(Option<String>),
    /// A file, a named pipe or `-`.
    Recording(PathBuf),
}

impl From<PathBuf> for Input {
    fn from(path: PathBuf) -> Self {
        match path.to_str().map(|text| (text, text.strip_prefix("camera:"))) {
            Some(("bench", _)) => Self::Bench,
            Some(("camera" | "camera:", _)) => Self::Camera(None),
            Some((_, Some(serial))) => Self::Camera(Some(serial.into())),
            _ => Self::Recording(path),
        }
    }
}

impl Default for SourceConfig {
    fn default() -> Self {
        Self { input: Input::Bench, speed: None, repeat: false, live: false, max_lag_ms: 250 }
    }
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self { weights: weights::DEFAULT_MODEL.into(), engine: Engine::default(), threads: 1 }
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        let listen = format!("{}:8640", Ipv4Addr::LOCALHOST);
        Self { listen, token_file: None, allowed_hosts: Vec::new(), max_clients: 256 }
    }
}

impl Default for ResultsConfig {
    fn default() -> Self {
        Self { log: false, dir: None, max_mb: 256 }
    }
}

impl Default for TeachConfig {
    fn default() -> Self {
        Self { dir: None, max_mb: 20_000 }
    }
}

impl Config {
    /// Reads a file. Its relative paths start from its own folder.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&text::read(path, MAX_FILE_MIB)?)?.resolved(path);
        read().with_context(|| format!("cannot use the configuration {}", path.display()))
    }

    fn resolved(mut self, path: &Path) -> Result<Self> {
        let Self { state_dir, source, camera, model, http, recording, results, teach, .. } = &mut self;
        let input = match &mut source.input {
            Input::Recording(file) if *file != Path::new("-") => Some(file),
            _ => None,
        };
        let is_file = model.weights != Path::new(NO_MODEL) && weights::builtin(&model.weights).is_none();
        let files = [
            state_dir,
            &mut camera.shim,
            &mut camera.bias_file,
            &mut http.token_file,
            &mut recording.dir,
            &mut results.dir,
            &mut teach.dir,
        ]
        .map(Option::as_mut);
        for file in files.into_iter().chain([input, is_file.then_some(&mut model.weights)]).flatten() {
            *file = resolve(file, path)?;
        }
        Ok(self)
    }

    fn parse(text: &str) -> Result<Self> {
        let text = &text.replace("\r\n", "\n").replace('\r', "\n");
        let table: toml::Table = toml::from_str(text).map_err(|error| explain::syntax(text, &error))?;
        if let Some(version) = table.get("version").and_then(toml::Value::as_integer) {
            ensure!(version == VERSION, "it has version {version}, and this goldeye reads version {VERSION}");
        }
        let defaults = serde_json::to_value(Self::default())?;
        toml::from_str(text).map_err(|error| explain::setting(text, &error, &defaults))
    }

    /// Checks what the types cannot.
    pub fn validate(&self) -> Result<()> {
        let SourceConfig { input, speed, repeat, live, max_lag_ms } = &self.source;
        ensure!(
            speed.is_none_or(|speed| speed >= 1e-3),
            "the speed must be at least 0.001, or inf for no pacing"
        );
        ensure!(*max_lag_ms > 0, "source.max_lag_ms must be at least 1");
        ensure!(!*live || *speed != Some(f64::INFINITY), "a live source needs a finite speed");
        match input {
            Input::Camera(_) => {
                ensure!(speed.is_none() && !repeat, "a camera has no speed or loop; remove them")
            }
            Input::Recording(path) => {
                ensure!(!(*repeat && is_pipe(path)), "only a file can be played in a loop")
            }
            Input::Bench => {}
        }
        Recipe {
            trigger: self.trigger.apply(Default::default()),
            bin_us: 10,
            ..Recipe::whole(Size { width: 1, height: 1 })
        }
        .validate()?;
        ensure!(
            (1..=MAX_THREADS).contains(&self.model.threads.into()),
            "model.threads must be from 1 to {MAX_THREADS}"
        );
        ensure!(self.http.max_clients > 0, "http.max_clients must be at least 1");
        for host in &self.http.allowed_hosts {
            let is_name =
                host.parse::<axum::http::uri::Authority>().is_ok_and(|parsed| parsed.host() == host);
            ensure!(is_name, "http.allowed_hosts has {host:?}; give a bare name, with no scheme or port");
        }
        ensure!(self.results.max_mb > 0, "results.max_mb must be at least 1");
        ensure!(self.teach.max_mb > 0, "teach.max_mb must be at least 1");
        Ok(())
    }

    /// The state folder: the configured one, or the one that systemd made.
    pub fn state_dir(&self) -> Option<PathBuf> {
        let from_systemd = || std::env::split_paths(&variable("STATE_DIRECTORY")?).next();
        self.state_dir.clone().or_else(from_systemd)
    }

    pub fn recordings_dir(&self) -> PathBuf {
        self.recording.dir.clone().unwrap_or_else(|| self.state_dir().unwrap_or_default().join("recordings"))
    }

    pub fn lessons_dir(&self) -> PathBuf {
        self.teach.dir.clone().unwrap_or_else(|| self.state_dir().unwrap_or_default().join("lessons"))
    }

    /// Where results are logged, if they are.
    pub fn results_dir(&self) -> Option<PathBuf> {
        let default = || self.state_dir().unwrap_or_default().join("results");
        self.results.log.then(|| self.results.dir.clone().unwrap_or_else(default))
    }
}

impl HttpConfig {
    /// The address and the token. An address beyond loopback is refused without a token.
    pub fn access(&self) -> Result<(SocketAddr, Option<Token>)> {
        let listen = &self.listen;
        let addresses = listen.to_socket_addrs().into_iter().flatten();
        let address = addresses.min_by_key(SocketAddr::is_ipv6).with_context(|| {
            format!("cannot listen on {listen:?}; give an address and a port, as in 127.0.0.1:8640")
        })?;
        let token = self.token()?;
        ensure!(
            token.is_some() || address.ip().to_canonical().is_loopback(),
            "other machines can reach {address}, so it needs a token; put a long random one in a file and pass \
             --token-file (http.token_file), or set GOLDEYE_TOKEN"
        );
        Ok((address, token))
    }

    fn token(&self) -> Result<Option<Token>> {
        let from_file = |path: &Path| {
            let token = text::read(path, MAX_FILE_MIB).map_err(Into::into).and_then(|text| Token::new(&text));
            token.with_context(|| format!("cannot use the token in {}", path.display()))
        };
        let credential = variable("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join("token"));
        match (&self.token_file, variable("GOLDEYE_TOKEN"), credential) {
            (Some(path), ..) => from_file(path).map(Some),
            (_, Some(text), _) => {
                Token::new(&text.to_string_lossy()).context("cannot use GOLDEYE_TOKEN").map(Some)
            }
            (.., Some(path)) if path.exists() => from_file(&path).map(Some),
            _ => Ok(None),
        }
    }
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Makes a path from the configuration `file` independent of the current folder.
fn resolve(path: &Path, file: &Path) -> Result<PathBuf> {
    ensure!(path != Path::new(""), "a path in it is empty; fill it in, or remove its line");
    ensure!(
        !path.to_string_lossy().contains('\u{fffd}'),
        "a path in it is not UTF-8; save the file as UTF-8"
    );
    Ok(match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("~ names no folder here; give the whole path")?.join(rest),
        Err(_) => folder_of(file).join(path),
    })
}

/// The shared secret. It cannot be printed.
pub struct Token(String);

impl Token {
    fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(
            text.len() >= MIN_TOKEN_CHARS && text.bytes().all(|byte| byte.is_ascii_graphic()),
            "it must be {MIN_TOKEN_CHARS} or more ASCII characters with no space; `openssl rand -hex 32` makes one"
        );
        Ok(Self(text.into()))
    }

    /// Takes as long wherever the first wrong character is.
    pub fn matches(&self, given: &str) -> bool {
        let difference = self.0.bytes().zip(given.bytes()).fold(0, |sum, (a, b)| black_box(sum | (a ^ b)));
        difference == 0 && given.len() == self.0.len()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}
