//! Where a command's output goes.

use anyhow::{Context, bail};
use std::ffi::{CString, c_int};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use tempfile::TempPath;
use warpglass_trace::Trace;

/// An output that is checked before the long work, and replaces a file only once it is whole.
pub struct Destination {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, and the name that it takes at the end.
    staged: Option<(TempPath, PathBuf)>,
}

impl Destination {
    /// Standard output.
    pub fn stdout() -> Self {
        Self::new(io::stdout(), None)
    }

    /// The file at `path`, or standard output for `-`. A trace is never replaced.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stdout());
        }
        Self::file(path).with_context(|| format!("cannot write {path:?}"))
    }

    fn file(path: &Path) -> anyhow::Result<Self> {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => bail!("it is a folder"),
            // Opening /dev/stdout anew could truncate the file that the shell appends to.
            Ok(_) if path == Path::new("/dev/stdout") => return Ok(Self::stdout()),
            Ok(found) if !found.is_file() => {
                return Ok(Self::new(File::options().write(true).open(path)?, None));
            }
            Ok(_) if is_trace(path) => bail!("it is a trace; choose another name"),
            Ok(_) => drop(File::options().write(true).open(path)?),
            Err(_) => {}
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        fs::metadata(folder).with_context(|| format!("no folder {folder:?}"))?;
        let mut builder = tempfile::Builder::new();
        let staged = builder.prefix(".warpglass-").make_in(folder, |path| {
            remove_if_interrupted(path);
            File::create_new(path)
        })?;
        let (file, staged) = staged.into_parts();
        if let Ok(replaced) = fs::metadata(&target) {
            file.set_permissions(replaced.permissions())?;
        }
        Ok(Self::new(file, Some((staged, target))))
    }

    fn new(writer: impl Write + Send + 'static, staged: Option<(TempPath, PathBuf)>) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 16, Box::new(writer)), staged }
    }

    /// Runs `write` and puts the file in place. Gives `None` if the reader closed the pipe.
    pub fn fill<T, E: Into<anyhow::Error>>(
        mut self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, E>,
    ) -> anyhow::Result<Option<T>> {
        let written = write(&mut self.writer).map_err(Into::into);
        match written.and_then(|value| Ok(self.writer.flush().map(|()| value)?)) {
            Ok(value) => {
                if let Some((staged, target)) = self.staged {
                    staged.persist(&target).with_context(|| format!("cannot write {target:?}"))?;
                }
                Ok(Some(value))
            }
            Err(error) => match (write_error(&error), self.staged) {
                (Some(io::ErrorKind::BrokenPipe), _) => Ok(None),
                (Some(_), Some((_, target))) => {
                    Err(error.context(format!("cannot write {target:?}")))
                }
                (Some(_), None) => Err(error.context("cannot write the output")),
                (None, _) => Err(error),
            },
        }
    }
}

/// Lets Ctrl-C and its like take a command's half-written file, which is hidden and may be huge.
fn remove_if_interrupted(staged: &Path) {
    static STAGED: OnceLock<CString> = OnceLock::new();
    extern "C" fn remove_and_end(signal: c_int) {
        // SAFETY: a handler may make these calls, and the path is a C string that is never freed.
        unsafe {
            STAGED.get().inspect(|path| _ = libc::unlink(path.as_ptr()));
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    let Ok(path) = CString::new(staged.as_os_str().as_bytes()) else { return };
    STAGED.get_or_init(|| path);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler has the right type. A signal that was ignored, as by nohup, stays so.
        unsafe {
            let handler = remove_and_end as *const () as libc::sighandler_t;
            if libc::signal(signal, handler) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Whether `path` is a trace, even one that this release cannot read.
pub fn is_trace(path: &Path) -> bool {
    matches!(Trace::open(path), Ok(_) | Err(warpglass_trace::ReadError::TooNew(..)))
}

fn write_error(error: &anyhow::Error) -> Option<io::ErrorKind> {
    match error.downcast_ref() {
        Some(warpglass_report::Error::Write(error)) => Some(error.kind()),
        _ => error.downcast_ref().map(io::Error::kind),
    }
}
