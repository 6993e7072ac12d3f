//! The files, folders and standard input that `lint` and `import` read.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::output::complain;
use crate::files::{self, Document, LARGEST_FILE};

const MOST_FILES: usize = 10_000;
const LARGEST_INPUT: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Sources {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "flagged")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    flagged: Vec<PathBuf>,
}

impl Sources {
    /// The objects, and how many files could not be read. Each of those has been reported.
    pub fn read(self) -> Result<(Vec<Document>, usize)> {
        let mut paths = Vec::new();
        for path in self.paths.into_iter().chain(self.flagged) {
            if path.is_dir() { walk(&path, &mut paths)? } else { paths.push(path) }
        }
        let (mut documents, mut failures, mut size) = (Vec::new(), 0, 0);
        for path in paths {
            let name = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
            let bytes = bytes(&path).with_context(|| format!("{name}: cannot read it"));
            size += bytes.as_ref().map_or(0, Vec::len);
            ensure!(size <= LARGEST_INPUT, "the files have more than {} MiB in all; name fewer", LARGEST_INPUT >> 20);
            match bytes.and_then(|bytes| Ok(files::read(&name, &bytes)?)) {
                Ok(found) => documents.extend(found),
                Err(error) => {
                    complain(format!("{error:#}"));
                    failures += 1;
                }
            }
        }
        Ok((documents, failures))
    }
}

fn bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn is_manifest(path: &Path) -> bool {
    let is_known = |ending: &std::ffi::OsStr| ["yaml", "yml", "json"].iter().any(|it| ending.eq_ignore_ascii_case(it));
    path.extension().is_some_and(is_known) || path.ends_with("Kustomization")
}

/// Hidden folders and links to folders are left out.
fn walk(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    entries.sort_by_key(fs::DirEntry::path);
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            walk(&path, found)?;
        } else if path.is_file() && is_manifest(&path) {
            found.push(path);
        }
        ensure!(found.len() <= MOST_FILES, "there are more than {MOST_FILES} files; name a smaller folder");
    }
    Ok(())
}
