//! The script that an interpreter is given, which names a recording better than `python` does.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

const EXTENSIONS: [&str; 5] = ["py", "jl", "js", "mjs", "ts"];

/// The file name of the first script on the command line, or else the module of `python -m`. No other
/// argument is kept, since arguments may hold secrets.
pub fn of(command: &Command) -> Option<String> {
    let words = Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()));
    let is_script = |path: &&Path| {
        path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known))
            && path.is_file()
    };
    let is_python = |word: &OsStr| {
        Path::new(word)
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    };
    let file = words.iter().map(Path::new).find(is_script).and_then(Path::file_name);
    let module = || words.windows(3).find(|at| is_python(at[0]) && at[1] == "-m").map(|at| at[2]);
    Some(file.or_else(module)?.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_an_existing_file_or_a_module_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("train.py");
        std::fs::write(&path, "").unwrap();
        let train = path.to_str().unwrap();
        let script = |words: &[&str]| of(Command::new(words[0]).args(&words[1..]));
        assert_eq!(script(&["python3", "-u", train, "--key", "x"]).unwrap(), "train.py");
        assert_eq!(script(&["python", "-m", "torch.distributed.run", train]).unwrap(), "train.py");
        assert_eq!(script(&["env", "/bin/python3.12", "-m", "vllm.serve"]).unwrap(), "vllm.serve");
        assert_eq!(script(&["python", "-c", "secret.py"]), None);
        assert_eq!(script(&["game", "-m", "secret"]), None);
    }
}
