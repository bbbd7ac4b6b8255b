//! Python's manual as a site, and what its visitors ask for.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::lab::Lab;
use crate::process::run;
use crate::server::filler;
use crate::setup::MIB;

pub const MANUAL: &str = "/usr/share/doc/python3/html";
const LARGE_FILES: usize = 16;

pub struct Files {
    pub plain: PathBuf,
    /// The same, with a `gzip -6` twin beside each text.
    pub packed: PathBuf,
    /// The most visited first.
    pub pages: Vec<String>,
    assets: Vec<String>,
    _folder: TempDir,
}

impl Files {
    pub fn new(lab: &Lab) -> Result<Self> {
        let folder = lab.folder()?;
        let (plain, packed) = (folder.path().join("plain"), folder.path().join("packed"));
        run(Command::new("cp").args(["-rL", MANUAL]).arg(&plain))?;
        for target in Self::large() {
            fs::write(plain.join(&target[1..]), filler(MIB))?;
        }
        let all = targets(&plain)?;
        let ending = |endings: &[&str]| -> Vec<String> {
            all.iter().filter(|it| endings.iter().any(|end| it.ends_with(end))).cloned().collect()
        };
        run(Command::new("cp").arg("-r").args([&plain, &packed]))?;
        let texts = ending(&[".html", ".css", ".js", ".svg"]);
        run(Command::new("gzip")
            .arg("-6k")
            .args(texts.iter().map(|it| &it[1..]))
            .current_dir(&packed))?;
        let (mut pages, mut assets) =
            (ending(&[".html"]), ending(&[".css", ".js", ".svg", ".png"]));
        // Caddy redirects these.
        pages.retain(|it| !it.ends_with("/index.html"));
        assets.retain(|it| it.starts_with("/_static/"));
        fastrand::Rng::with_seed(1).shuffle(&mut pages);
        Ok(Self { plain, packed, pages, assets, _folder: folder })
    }

    /// Half pages, drawn by Zipf's law, and half assets.
    pub fn visits(&self, count: usize) -> Vec<String> {
        let mut rng = fastrand::Rng::with_seed(2);
        let weights = (1..=self.pages.len()).scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        let sums: Vec<f64> = weights.collect();
        let mut draw = |nth: usize| match nth % 2 {
            0 => {
                let drawn = rng.f64() * sums[sums.len() - 1];
                &self.pages[sums.partition_point(|sum| *sum < drawn)]
            }
            _ => &self.assets[rng.usize(..self.assets.len())],
        };
        (0..count).map(|nth| draw(nth).clone()).collect()
    }

    pub fn large() -> Vec<String> {
        (0..LARGE_FILES).map(|nth| format!("/large-{nth}.bin")).collect()
    }

    /// Links the pages again and again, until they come to `bytes`. Returns the new ones.
    pub fn multiply(&self, bytes: u64) -> Result<Vec<String>> {
        let (mut made, mut total) = (Vec::new(), 0);
        for page in self.pages.iter().cycle() {
            let (original, target) =
                (self.plain.join(&page[1..]), format!("/copy-{}.html", made.len()));
            fs::hard_link(&original, self.plain.join(&target[1..]))?;
            made.push(target);
            total += original.metadata()?.len();
            if total >= bytes {
                break;
            }
        }
        Ok(made)
    }
}

fn targets(root: &Path) -> Result<Vec<String>> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter();
    entries.map(|entry| Ok(format!("/{}", entry?.path().strip_prefix(root)?.display()))).collect()
}
