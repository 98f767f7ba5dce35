//! `goldeye camera build-shim`: compiles the embedded shim against an installed OpenEB.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use goldeye_camera::{Driver, SHIM_HEADER, SHIM_PATH, SHIM_SOURCE};
use goldeye_io::output::Output;

use crate::progress::say;

/// Where a build from source, and where the vendor's packages, install OpenEB.
const USUAL_PREFIXES: [&str; 2] = ["/usr/local", "/usr"];
const VERSION_HEADER: &str = "include/metavision/sdk/version.h";
const LIBRARIES: [&str; 3] = ["-lmetavision_hal_discovery", "-lmetavision_hal", "-lmetavision_sdk_base"];

/// Compiles the small library through which goldeye drives OpenEB 3.1, 4.6 or 5.x.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that holds OpenEB's include/ and lib/ [default: /usr/local, or else /usr]
    #[arg(long, value_name = "PREFIX")]
    openeb: Option<PathBuf>,
    /// The library to write. Elsewhere than the default, other commands need --shim
    #[arg(long, short, value_name = "FILE", default_value = SHIM_PATH)]
    out: PathBuf,
    /// A C++17 compiler
    #[arg(long, value_name = "PROGRAM", env = "CXX", default_value = "c++")]
    compiler: OsString,
    /// Replace the library if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    let prefix = find_openeb(args.openeb)?;
    let mut output = Output::create(&args.out, args.force).map_err(|error| {
        let denied =
            matches!(&error, goldeye_io::WriteError::Io { source, .. } if source.kind() == io::ErrorKind::PermissionDenied);
let error = anyhow::Error::from(error);
        if denied { anyhow::anyhow!("{error:#}; run this with sudo, or choose another --out") } else { error }
    })?;
    let folder = tempfile::tempdir()?;
    for (name, text) in [SHIM_HEADER, SHIM_SOURCE] {
        fs::write(folder.path().join(name), text)?;
    }
    let library = folder.path().join("shim.so");
    let mut command = Command::new(&args.compiler);
    command.args(["-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"]);
    command
        .arg(folder.path().join(SHIM_SOURCE.0))
        .arg("-o")
        .arg(&library)
        .arg("-I")
        .arg(prefix.join("include"));
    for lib in ["lib", "lib64"].map(|name| prefix.join(name)) {
        command.arg("-L").arg(&lib).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib);
    }
    // An old-style run path also serves the libraries that OpenEB itself loads.
    command.args(["-Wl,--disable-new-dtags", "-Wl,-z,defs"]).args(LIBRARIES);
    let status = command.status().with_context(|| {
        format!("cannot run {}; install g++, or name a compiler with --compiler", args.compiler.display())
    })?;
    ensure!(
        status.success(),
        "the shim did not compile against the OpenEB in {}; see above",
        prefix.display()
    );

    let version = Driver::load(Some(&library))?.version();
    output.write_all(&fs::read(&library)?).with_context(|| format!("cannot write {}", args.out.display()))?;
    output.commit()?;
    say!("built {} for OpenEB {version}", args.out.display());
    Ok(())
}

fn find_openeb(given: Option<PathBuf>) -> Result<PathBuf> {
    let prefixes = given.map_or_else(|| USUAL_PREFIXES.map(PathBuf::from).to_vec(), |prefix| vec![prefix]);
    let Some(prefix) = prefixes.iter().find(|prefix| prefix.join(VERSION_HEADER).is_file()) else {
        bail!(
            "no OpenEB is installed: {} does not exist; install OpenEB, or give its prefix with --openeb",
            prefixes[0].join(VERSION_HEADER).display()
        );
    };
    Ok(prefix.canonicalize()?)
}
