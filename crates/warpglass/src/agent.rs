//! Finding the library that is injected into programs.

use anyhow::{Context, Result, ensure};
use std::ffi::{CStr, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use warpglass_runtime::create_private_folder;

const FILE_NAME: &str = "warpglass-agent";

const REBUILD: &str = "install warpglass again, or in a checkout run `cargo build` first";

/// The injected library that belongs to this command.
pub struct Agent {
    library: PathBuf,
}

impl Agent {
    /// Looks beside this command, and checks that both come from one build.
    pub fn locate() -> Result<Self> {
        let command = env::current_exe()
            .and_then(fs::canonicalize)
            .context("cannot find this command's own file")?;
        let library = command.with_file_name(FILE_NAME);
        ensure!(library.is_file(), "the injected library {library:?} is missing: {REBUILD}");
        // SAFETY: our library starts no recording by being loaded, and this function of it returns a
        // static C string.
        let build_id = unsafe {
            let loaded = libloading::Library::new(&library)
                .with_context(|| format!("cannot load {library:?}: {REBUILD}"))?;
            let build_id =
                loaded.get::<extern "C" fn() -> *const c_char>(b"warpglass_build_id\0")?;
            CStr::from_ptr(build_id()).to_string_lossy().into_owned()
        };
        ensure!(
            build_id == env!("WARPGLASS_BUILD_ID"),
            "{library:?} is from another build: {REBUILD}"
        );
        Self { library }.with_inert_slices()
    }

    /// On macOS, a copy of the library that programs of every architecture can load. All loaders are
    /// given that copy, so that a process never holds two.
    fn with_inert_slices(self) -> Result<Self> {
        #[cfg(target_os = "macos")]
        let inert: &[&[u8]] = &[
            include_bytes!(concat!(env!("OUT_DIR"), "/inert-arm64")),
            include_bytes!(concat!(env!("OUT_DIR"), "/inert-arm64e")),
            include_bytes!(concat!(env!("OUT_DIR"), "/inert-x86_64")),
        ];
        #[cfg(not(target_os = "macos"))]
        let inert: &[&[u8]] = &[];
        let own = (!inert.is_empty()).then(|| fs::read(&self.library)).transpose()?;
        match own.and_then(|own| warpglass_metal::universal::join(&own, inert)) {
            Some(all) => Ok(Self { library: self.install_file(FILE_NAME, &all)?.join(FILE_NAME) }),
            None => Ok(self),
        }
    }

    /// A copy in our own folder.
    pub fn copied(self) -> Result<Self> {
        let folder = self.install_file(FILE_NAME, &fs::read(&self.library)?)?;
        Ok(Self { library: folder.join(FILE_NAME) })
    }

    /// The folders in which [`Self::install`] has stored anything.
    pub fn folders(&self) -> Vec<PathBuf> {
        let used =
            |root: PathBuf| (root.is_dir() && claim(&root).is_ok()).then(|| root.join(self.key()));
        roots().filter_map(used).filter(|folder| folder.is_dir()).collect()
    }

    /// Tells this installation from others.
    fn key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.library.hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// The library's absolute path.
    pub fn library(&self) -> &Path {
        &self.library
    }

    /// A path of the library that can stand in a list with these `separators`: its own, or a link.
    pub fn library_without(&self, separators: &[char]) -> Result<PathBuf> {
        if !self.library.to_string_lossy().contains(separators) {
            return Ok(self.library.clone());
        }
        let link = |path: &Path| {
            create_private_folder(path.parent().unwrap_or(path))?;
            symlink(&self.library, path).or_else(|error| {
                let is_there = fs::read_link(path).is_ok_and(|target| target == self.library);
                if is_there { Ok(()) } else { Err(error) }
            })
        };
        Ok(self.install(FILE_NAME, separators, link)?.join(FILE_NAME))
    }

    /// Stores a small file that a loader must find, and returns the folder that `relative` is in.
    pub fn install_file(&self, relative: &str, contents: &[u8]) -> Result<PathBuf> {
        // Search paths are lists with colons between their parts.
        self.install(relative, &[':'], |path| write_atomically(path, contents))
    }

    /// Calls `make` to create `relative` in a folder whose path holds none of `separators`, and
    /// returns the folder.
    ///
    /// The folder is private to the user and this installation, and outlasts the command, because
    /// the variables that `env` prints refer to it.
    pub fn install(
        &self,
        relative: &str,
        separators: &[char],
        make: impl Fn(&Path) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let mut last_error = io::Error::from(io::ErrorKind::NotFound);
        for root in roots().filter(|root| !root.to_string_lossy().contains(separators)) {
            let folder = root.join(self.key());
            match claim(&root).and_then(|()| make(&folder.join(relative))) {
                Ok(()) => return Ok(folder),
                Err(error) => last_error = error,
            }
        }
        Err(last_error).with_context(|| {
            format!("cannot write {relative} in the cache or the temporary folder")
        })
    }
}

fn user() -> u32 {
    // SAFETY: this call cannot fail.
    unsafe { libc::geteuid() }
}

/// Where the folders of installations may lie, the best place first.
fn roots() -> impl Iterator<Item = PathBuf> {
    let private = format!("warpglass-{}", user());
    let cache = crate::platform::cache_folder().map(|cache| cache.join("warpglass"));
    let others = [env::temp_dir().join(&private), Path::new("/dev/shm").join(&private)];
    cache.into_iter().chain(others).filter(|root| root.is_absolute())
}

/// Makes `folder`, and checks that no other user can change what loaders find there.
fn claim(folder: &Path) -> io::Result<()> {
    create_private_folder(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    let is_ours = metadata.is_dir() && metadata.uid() == user() && metadata.mode() & 0o022 == 0;
    if is_ours {
        Ok(())
    } else {
        Err(io::Error::other(format!("{folder:?} is open to other users")))
    }
}

/// Replaces a file in one step, unless it already has these contents.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    create_private_folder(path.parent().unwrap_or(path))?;
    let temporary = path.with_extension(std::process::id().to_string());
    let mut options = fs::File::options();
    let file = options.write(true).create(true).truncate(true).mode(0o600).open(&temporary);
    file.and_then(|mut file| file.write_all(contents))
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| {
            let _ = fs::remove_file(&temporary);
        })
}
