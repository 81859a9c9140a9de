//! The script that an interpreter is given, which names a recording better than `python` does.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

const EXTENSIONS: [&str; 5] = ["py", "jl", "js", "mjs", "ts"];

/// The file name of the first script on the command line, or else the module of `python -m`, the
/// Windows program or the Flatpak application. No other argument is kept, since arguments may hold secrets.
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
    let of_windows = || {
        let mut names =
            words[1..].iter().filter_map(|word| word.to_str()?.rsplit(['/', '\\']).next());
        names
            .find(|name| name.to_ascii_lowercase().ends_with(".exe") && !name.contains('='))
            .map(str::to_owned)
    };
    let name = file.or_else(module).map(|name| name.to_string_lossy().into_owned());
    name.or_else(of_windows).or_else(|| super::containers::application(command))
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
        assert_eq!(script(&["proton", "run", r"C:\Games\Quest.EXE", "-x"]).unwrap(), "Quest.EXE");
        assert_eq!(script(&["flatpak", "run", "--user", "org.a.B", "x"]).unwrap(), "org.a.B");
        assert_eq!(script(&["python", "-c", "secret.py"]), None);
        assert_eq!(script(&["game", "-m", "secret"]), None);
    }
}
