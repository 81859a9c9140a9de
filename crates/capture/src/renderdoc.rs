//! RenderDoc, through its in-application API (`renderdoc_app.h`).

use crate::Tool;
use renderdoc_sys::{RENDERDOC_API_1_4_0 as Api, eRENDERDOC_API_Version_1_4_0 as VERSION};
use std::ffi::{CStr, CString, c_void};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io, ptr};
use warpglass_runtime::create_private_folder;
use warpglass_runtime::library::Library;

/// RenderDoc names its own files, so it gets a private folder with this prefix, and the capture is
/// moved from there.
const SCRATCH: &str = ".warpglass-capture-";

/// Calls a function of the API's table. Version 1.4.0 has all that we use.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        $api.$name.expect("RenderDoc's table has no gaps")($($argument),*)
    };
}

/// The RenderDoc that the Vulkan loader has put into this process.
#[derive(Debug)]
pub struct RenderDoc {
    api: &'static Api,
    /// RenderDoc's key for an instance, which it only compares. With 0 it picks one itself.
    instance: usize,
    scratch: Option<PathBuf>,
}

impl RenderDoc {
    /// The variable that makes the Vulkan loader load RenderDoc's layer.
    pub const ENABLE: &str = "ENABLE_VULKAN_RENDERDOC_CAPTURE";
    /// The file name of its library.
    pub const LIBRARY: &str = if cfg!(windows) { "renderdoc.dll" } else { "librenderdoc.so" };
    /// The extension of its captures.
    pub const EXTENSION: &str = "rdc";

    /// Keeps RenderDoc from opening its control port, even for a moment, until this process exits. A
    /// port that cannot be reserved is closed by [`Self::find`].
    #[cfg(unix)]
    pub fn reserve_ports() {
        // It listens on the first of these that is free.
        (38920..=38927).for_each(reserve);
    }

    /// Whether the user wants its control port open.
    pub fn may_listen() -> bool {
        warpglass_runtime::settings::RENDERDOC_LISTEN.get().unwrap_or(false)
    }

    /// Finds it, once a Vulkan instance exists. It is never loaded here: that would be too late for
    /// it to see the program's objects.
    ///
    /// RenderDoc opens a control port on every network interface as it loads. On Linux this closes it.
    pub fn find() -> Result<Self, String> {
        let library = Library::loaded(Self::LIBRARY).ok_or_else(|| {
            let enable = Self::ENABLE;
            format!("RenderDoc is not in this process: install it, and start with {enable}=1")
        })?;
        type GetApi = unsafe extern "C" fn(u32, *mut *const Api) -> i32;
        let mut api = ptr::null();
        // SAFETY: this is the function's documented type. On success it gives a table that lives as
        // long as the library, which we never unload.
        let api = unsafe {
            let get = library.function::<GetApi>("RENDERDOC_GetAPI");
            if get.is_some_and(|get| get(VERSION, &mut api) == 1) { api.as_ref() } else { None }
        };
        let api = api.ok_or("this RenderDoc is too old: version 1.4 or later is needed")?;
        // SAFETY: this takes two masks. It keeps RenderDoc from drawing over the program's frames.
        unsafe { call!(api, MaskOverlayBits(0, 0)) };
        if cfg!(target_os = "linux") && !Self::may_listen() {
            static CLOSED: Once = Once::new();
            // SAFETY: this takes no arguments. On Linux it only ends the thread that serves the port:
            // hooks cannot be removed there, and Vulkan's capture needs none.
            CLOSED.call_once(|| unsafe { call!(api.__bindgen_anon_1, RemoveHooks()) });
        }
        Ok(Self { api, instance: 0, scratch: None })
    }

    /// Has the next capture taken on one `VkInstance`, given by its dispatch key: the first word
    /// behind the handle. A program with one instance needs no such choice.
    pub fn choose_instance(&mut self, dispatch_key: usize) {
        if self.scratch.is_none() {
            self.instance = dispatch_key;
        }
    }

    pub(crate) fn is_capturing_on(&self, dispatch_key: usize) -> bool {
        self.scratch.is_some() && self.instance == dispatch_key
    }

    fn instance(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.instance)
    }

    fn is_busy(&self) -> bool {
        // SAFETY: this takes no arguments.
        unsafe { call!(self.api, IsFrameCapturing()) != 0 }
    }

    fn remove_scratch(&mut self) {
        self.scratch.take().map(fs::remove_dir_all);
    }

    fn leave_nothing(&mut self, path: &Path) {
        self.remove_scratch();
        let _ = fs::remove_file(path);
    }
}

impl Tool for RenderDoc {
    fn extension(&self) -> &'static str {
        Self::EXTENSION
    }

    fn start(&mut self, path: &Path) -> Result<(), String> {
        if self.is_busy() {
            return Err("RenderDoc is already capturing for someone else".to_owned());
        }
        let scratch = path.with_file_name(format!("{SCRATCH}{}", std::process::id()));
        let template = CString::new(scratch.join("capture").as_os_str().as_encoded_bytes())
            .map_err(|_| format!("{path:?} is no path"))?;
        // The empty file keeps other processes from choosing this path meanwhile.
        fs::File::create_new(path).map_err(|error| format!("cannot write {path:?}: {error}"))?;
        if let Err(error) = create_private_folder(self.scratch.insert(scratch)) {
            self.leave_nothing(path);
            return Err(format!("cannot write beside {path:?}: {error}"));
        }
        // SAFETY: RenderDoc copies the string, and a null window stands for any or none.
        unsafe {
            call!(self.api.__bindgen_anon_2, SetCaptureFilePathTemplate(template.as_ptr()));
            call!(self.api, StartFrameCapture(self.instance(), ptr::null_mut()));
        }
        if !self.is_busy() {
            self.leave_nothing(path);
            return Err("RenderDoc does not know this device or context".to_owned());
        }
        Ok(())
    }

    fn stop(&mut self, path: &Path) -> Result<(), String> {
        // SAFETY: the arguments are those that started the capture.
        let has_ended =
            unsafe { call!(self.api, EndFrameCapture(self.instance(), ptr::null_mut())) };
        let written = self.scratch.as_ref().and_then(|folder| fs::read_dir(folder).ok()?.next());
        let moved = match written {
            Some(Ok(file)) if has_ended == 1 => move_privately(&file.path(), path)
                .map_err(|error| format!("cannot write {path:?}: {error}")),
            _ => Err(format!("RenderDoc could not write {path:?}")),
        };
        moved.map(|()| self.remove_scratch()).inspect_err(|_| self.leave_nothing(path))
    }

    fn discard(&mut self, path: &Path) {
        // SAFETY: the arguments are those that started the capture.
        unsafe { call!(self.api, DiscardFrameCapture(self.instance(), ptr::null_mut())) };
        self.leave_nothing(path);
    }

    /// RenderDoc's path template is state that all copies of this crate share.
    fn is_claimed(&self) -> bool {
        // SAFETY: this gives a C string that lasts until the template is next set.
        let template = unsafe {
            CStr::from_ptr(call!(self.api.__bindgen_anon_3, GetCaptureFilePathTemplate()))
        };
        template.to_string_lossy().contains(SCRATCH)
    }
}

/// Binds a TCP port for good, without listening on it.
#[cfg(unix)]
fn reserve(port: u16) {
    // SAFETY: each pointer is to a local of the given size. Zeros are the address of every interface.
    unsafe {
        let socket = libc::socket(libc::AF_INET, libc::SOCK_STREAM, 0);
        if socket < 0 {
            return;
        }
        libc::fcntl(socket, libc::F_SETFD, libc::FD_CLOEXEC);
        // Recordings that run at once share the reservation.
        let on: libc::c_int = 1;
        libc::setsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_REUSEPORT,
            (&raw const on).cast(),
            size_of_val(&on) as _,
        );
        let mut address: libc::sockaddr_in = std::mem::zeroed();
        (address.sin_family, address.sin_port) = (libc::AF_INET as _, port.to_be());
        if libc::bind(socket, (&raw const address).cast(), size_of_val(&address) as _) != 0 {
            libc::close(socket);
        }
    }
}

/// A capture holds the program's data, so it is as private as a trace.
fn move_privately(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(from, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    fs::rename(from, to)
}
