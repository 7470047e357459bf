//! The manual's config examples are valid, and its links lead somewhere.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files
        .filter(|file| file.extension().is_some_and(|ending| ending == "md"))
        .chain([root.join("README.md")]);
    pages.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
}

fn anchor(heading: &str) -> String {
    let kept =
        heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[test]
fn each_config_example_passes_the_check() {
    let folder = tempfile::tempdir().unwrap();
    let example = Regex::new("(?s)```toml\n(.*?)```").unwrap();
    let file = folder.path().join("example.toml");
    let mut count = 0;
    for (page, text) in pages() {
        for found in example.captures_iter(&text) {
            fs::write(&file, &found[1]).unwrap();
            let mut check = Command::new(env!("CARGO_BIN_EXE_offergate"));
            let output =
                check.args(["check", "--offline", "--master", "m1:5050"]).arg(&file).output().unwrap();
            assert!(
                output.status.success(),
                "{}: {}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            count += 1;
        }
    }
    assert!(count > 0, "no example was found");
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
