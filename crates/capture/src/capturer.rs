//! Carrying out what the engine decides.

use crate::{Action, Engine, Request};
use std::fs;
use std::path::{Path, PathBuf};
use warpglass_trace::Stream;

/// How often a path may be lost to another process.
const MAX_TRIES: u32 = 64;

/// A platform's capture tool. Errors say the cause in words for the user.
pub trait Tool: Send {
    /// The extension of its files, without the dot.
    fn extension(&self) -> &'static str;

    /// Starts a capture that is to end up at `path`, whose folder exists.
    fn start(&mut self, path: &Path) -> Result<(), String>;

    /// Ends the capture, which is then at `path`.
    fn stop(&mut self, path: &Path) -> Result<(), String>;

    /// Ends the capture, and leaves nothing of it.
    fn discard(&mut self, path: &Path);

    /// The application that gets the capture, if it goes to one and not to a file.
    fn place(&self) -> Option<&str> {
        None
    }

    /// Whether another capturer has fired in this process. A program that links the zones library
    /// and runs under `record` has two.
    fn is_claimed(&self) -> bool {
        false
    }
}

/// An [`Engine`] with its tool: it starts and stops the capture, and announces the outcome.
pub struct Capturer<T> {
    engine: Engine,
    tool: T,
    stream: Option<&'static Stream>,
    path: PathBuf,
}

impl<T: Tool> Capturer<T> {
    /// The outcome is also noted in `stream`, if there is one.
    pub fn new(request: Request, tool: T, stream: Option<&'static Stream>) -> Self {
        Self { engine: Engine::new(request), tool, stream, path: PathBuf::new() }
    }

    /// The engine, to be fed.
    pub fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// The tool.
    pub fn tool(&mut self) -> &mut T {
        &mut self.tool
    }

    /// Does what [`Engine::poll`] asks.
    pub fn poll(&mut self) {
        let action = self.engine.poll();
        self.carry_out(action);
    }

    /// Does what [`Engine::ahead`] asks.
    pub fn ahead(&mut self, pending: u64) {
        while let action @ Some(_) = self.engine.ahead(pending) {
            self.carry_out(action);
        }
    }

    /// Does what [`Engine::close`] asks.
    pub fn close(&mut self) {
        let action = self.engine.close();
        self.carry_out(action);
    }

    /// At exit: ends a capture that is running, or says that the trigger never fired.
    pub fn finish(&mut self) {
        self.close();
        if let Some(outcome) = self.engine.never_fired().filter(|_| !self.tool.is_claimed()) {
            outcome.announce(self.stream);
        }
    }

    fn carry_out(&mut self, action: Option<Action>) {
        let done = match action {
            None => return,
            Some(Action::Start) if self.tool.is_claimed() => {
                // The other capturer speaks for both.
                let _ = self.engine.failed("another capture was taken");
                return;
            }
            Some(Action::Start) => self.start(),
            Some(Action::Discard) => return self.tool.discard(&self.path),
            Some(Action::Stop) => self.stop(),
        };
        if let Err(cause) = done {
            self.engine.failed(&cause).announce(self.stream);
        }
    }

    fn stop(&mut self) -> Result<(), String> {
        self.tool.stop(&self.path)?;
        let outcome = match self.tool.place() {
            Some(place) => self.engine.delivered(format!("capture sent to {place}")),
            None => self.engine.saved(&self.path),
        };
        outcome.announce(self.stream);
        Ok(())
    }

    fn start(&mut self) -> Result<(), String> {
        let mut tries = 0;
        loop {
            self.path = self.engine.request().destination(self.tool.extension());
            let folder = self.path.parent().unwrap_or(&self.path);
            fs::create_dir_all(folder)
                .map_err(|error| format!("cannot make {folder:?}: {error}"))?;
            match self.tool.start(&self.path) {
                // Processes that run in step, such as a job's ranks, pick the same path.
                Err(_) if self.path.exists() && tries < MAX_TRIES => tries += 1,
                outcome => return outcome,
            }
        }
    }
}
