//! One safe call for each call of the shim. All of this crate's `unsafe` is here.
//!
//! Every block rests on the contract in `goldeye_openeb.h`, whose version [`Driver::load`] checks.

use std::ffi::{CStr, CString, c_char};
use std::path::{self, Path};
use std::ptr::{self, NonNull};
use std::slice;

use goldeye_events::Region;
use openeb_sys::{GOLDEYE_ABI, Shim, goldeye_camera};

use crate::CameraError;

/// Where the shim is looked for, unless a path is given.
pub const SHIM_PATH: &str = "/usr/local/lib/libgoldeye_openeb.so";

/// The result of a call, or OpenEB's reason for its failure.
pub type Answer<T> = Result<T, String>;

/// The loaded shim. It is never unloaded, since OpenEB's plugins leave threads behind.
#[derive(Clone, Copy)]
pub struct Driver(&'static Shim);

impl Driver {
    /// Loads the shim at `path`, or else at [`SHIM_PATH`].
    pub fn load(path: Option<&Path>) -> Result<Self, CameraError> {
        let path = path.unwrap_or(Path::new(SHIM_PATH));
        let bad = |reason: String| CameraError::BadShim { path: path.into(), reason };
        if !path.try_exists().map_err(|error| bad(error.to_string()))? {
            return Err(CameraError::NoShim(path.into()));
        }
        // The loader would search its own folders for a bare name.
        let file = path::absolute(path).map_err(|error| bad(error.to_string()))?;
        // SAFETY: loading runs the library's initialisers, which the user has chosen to trust.
        let shim = unsafe { Shim::new(file) }.map_err(|error| bad(error.to_string()))?;
        // SAFETY: this call is the same in every version of the interface.
        let abi = unsafe { shim.goldeye_abi() };
        if abi != GOLDEYE_ABI {
            return Err(bad(format!("its interface is version {abi}, and goldeye needs {GOLDEYE_ABI}")));
        }
        Ok(Self(Box::leak(Box::new(shim))))
    }

    /// The OpenEB that the shim was built against.
    pub fn version(self) -> String {
        // SAFETY: the call has no arguments, and its text is copied at once.
        unsafe { self.text(self.0.goldeye_version()) }.unwrap_or_default()
    }

    pub(crate) fn list(self) -> Answer<String> {
        // SAFETY: the call has no arguments, and its text is copied at once.
        unsafe { self.text(self.0.goldeye_list()) }
    }

    pub(crate) fn open(self, name: &str) -> Answer<Device> {
        let name = c_string(name)?;
        // SAFETY: `name` outlives the call.
        let camera = NonNull::new(unsafe { self.0.goldeye_open(name.as_ptr()) });
        Ok(Device { driver: self, camera: camera.ok_or_else(|| self.reason())? })
    }

    /// # Safety
    /// `text` comes from this thread's last call of the shim.
    unsafe fn text(self, text: *const c_char) -> Answer<String> {
        if text.is_null() {
            return Err(self.reason());
        }
        // SAFETY: the shim's text ends with a zero, and lasts until this thread's next call.
        Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }

    fn number(self, number: impl Into<i64>) -> Answer<usize> {
        usize::try_from(number.into()).map_err(|_| self.reason())
    }

    /// OpenEB frames its messages with rules and blank lines, which are left out.
    fn reason(self) -> String {
        // SAFETY: this call never returns null, and its text is copied at once.
        let text = unsafe { CStr::from_ptr(self.0.goldeye_error()) }.to_string_lossy();
        text.split_whitespace().filter(|word| !word.starts_with("---")).collect::<Vec<_>>().join(" ")
    }
}

fn c_string(text: &str) -> Answer<CString> {
    CString::new(text).map_err(|error| error.to_string())
}

/// An open camera, which is closed when this is dropped.
pub struct Device {
    driver: Driver,
    camera: NonNull<goldeye_camera>,
}

// SAFETY: the shim lets a camera move between threads, and `&mut self` keeps it to one at a time.
unsafe impl Send for Device {}

impl Device {
    pub fn describe(&mut self) -> Answer<String> {
        // SAFETY: the camera is open, and the text is copied at once.
        unsafe { self.driver.text(self.driver.0.goldeye_describe(self.camera.as_ptr())) }
    }

    pub fn biases(&mut self) -> Answer<String> {
        // SAFETY: the camera is open, and the text is copied at once.
        unsafe { self.driver.text(self.driver.0.goldeye_biases(self.camera.as_ptr())) }
    }

    pub fn set_bias(&mut self, name: &str, value: i32) -> Answer<()> {
        let name = c_string(name)?;
        // SAFETY: the camera is open, and `name` outlives the call.
        let status = unsafe { self.driver.0.goldeye_set_bias(self.camera.as_ptr(), name.as_ptr(), value) };
        self.driver.number(status).map(drop)
    }

    pub fn set_region(&mut self, region: Option<Region>) -> Answer<()> {
        let [x, y, width, height] =
            region.map_or([0; 4], |it| [it.x, it.y, it.width, it.height].map(i32::from));
        // SAFETY: the camera is open.
        let status = unsafe { self.driver.0.goldeye_set_region(self.camera.as_ptr(), x, y, width, height) };
        self.driver.number(status).map(drop)
    }

    pub fn enable_trigger(&mut self, input: u32) -> Answer<u8> {
        // SAFETY: the camera is open.
        let id = unsafe { self.driver.0.goldeye_enable_trigger(self.camera.as_ptr(), input) };
        self.driver.number(id)?.try_into().map_err(|_| format!("it has the impossible id {id}"))
    }

    pub fn send_pulses(&mut self, period_us: u32) -> Answer<()> {
        // SAFETY: the camera is open.
        let status = unsafe { self.driver.0.goldeye_send_pulses(self.camera.as_ptr(), period_us) };
        self.driver.number(status).map(drop)
    }

    pub fn start(&mut self) -> Answer<()> {
        // SAFETY: the camera is open.
        let status = unsafe { self.driver.0.goldeye_start(self.camera.as_ptr()) };
        self.driver.number(status).map(drop)
    }

    pub fn read(&mut self, timeout_ms: u32) -> Answer<&[u8]> {
        let mut bytes = ptr::null();
        // SAFETY: the camera is open, and `bytes` outlives the call.
        let length = unsafe { self.driver.0.goldeye_read(self.camera.as_ptr(), timeout_ms, &raw mut bytes) };
        Ok(match self.driver.number(length)? {
            0 => &[],
            // SAFETY: the bytes last until the next read or the close, and the borrow of `self` prevents both.
            length => unsafe { slice::from_raw_parts(bytes, length) },
        })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the camera is open, and is not used again.
        unsafe { self.driver.0.goldeye_close(self.camera.as_ptr()) }
    }
}
