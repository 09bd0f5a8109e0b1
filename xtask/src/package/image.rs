//! Writes OCI image archives, as the image specification lays them out. It needs no container engine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::arch::Arch;
use crate::command::Run;

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// The files of an image for one architecture.
pub struct ImageRoot {
    pub arch: &'static Arch,
    pub folder: PathBuf,
}

/// `name` is what a runtime calls the image once it has imported it, such as `localhost/pinwatch:1.0`.
/// `config` is the `config` object of the specification, with the entry point.
pub fn write(archive: &Path, name: &str, roots: &[ImageRoot], config: &Value) -> Result<()> {
    let layout = tempfile::tempdir()?;
    let blobs = Blobs(layout.path().join("blobs/sha256"));
    fs::create_dir_all(&blobs.0)?;
    let manifests = roots.iter().map(|root| blobs.add_image(root, config));
    let manifests = manifests.collect::<Result<Vec<_>>>()?;
    let index =
        |manifests| json!({"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": manifests});
    let mut image = blobs.add_json(INDEX_TYPE, &index(manifests))?;
    image["annotations"] = json!({
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name.rsplit(':').next(),
    });
    fs::write(
        layout.path().join("index.json"),
        index(vec![image]).to_string(),
    )?;
    fs::write(
        layout.path().join("oci-layout"),
        r#"{"imageLayoutVersion":"1.0.0"}"#,
    )?;
    pack(layout.path(), archive)
}

struct Blobs(PathBuf);

impl Blobs {
    /// Each of these returns the descriptor of what it has added.
    fn add_image(&self, root: &ImageRoot, config: &Value) -> Result<Value> {
        let tar = self.0.join("layer");
        pack(&root.folder, &tar)?;
        let platform = json!({"architecture": root.arch.debian_name, "os": "linux"});
        let mut description = platform.clone();
        description["config"] = config.clone();
        description["rootfs"] =
            json!({"type": "layers", "diff_ids": [format!("sha256:{}", digest(&tar)?)]});
        super::tree::compress(&tar)?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.add_json("application/vnd.oci.image.config.v1+json", &description)?,
            "layers": [self.add("application/vnd.oci.image.layer.v1.tar+gzip", &tar.with_extension("gz"))?],
        });
        let mut descriptor = self.add_json(MANIFEST_TYPE, &manifest)?;
        descriptor["platform"] = platform;
        Ok(descriptor)
    }

    fn add_json(&self, media_type: &str, value: &Value) -> Result<Value> {
        let file = self.0.join("new");
        fs::write(&file, value.to_string())?;
        self.add(media_type, &file)
    }

    fn add(&self, media_type: &str, file: &Path) -> Result<Value> {
        let (digest, size) = (digest(file)?, fs::metadata(file)?.len());
        fs::rename(file, self.0.join(&digest))?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size}))
    }
}

fn digest(file: &Path) -> Result<String> {
    let line = Command::new("sha256sum").arg(file).read()?;
    Ok(line.split(' ').next().context("no digest")?.to_owned())
}

/// The same files give the same bytes, whoever packs them and whenever.
fn pack(folder: &Path, archive: &Path) -> Result<()> {
    Command::new("tar")
        .args([
            "--create",
            "--sort=name",
            "--mtime=@0",
            "--owner=0",
            "--group=0",
            "--numeric-owner",
        ])
        .args(["--mode=go+rX", "--transform=s,^\\./,,", "--file"])
        .args([archive, "--directory".as_ref(), folder, ".".as_ref()])
        .run()
}
