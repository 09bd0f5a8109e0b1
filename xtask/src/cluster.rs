//! `cargo xtask test-cluster`: installs the chart in a one-node Kubernetes that has namespaces of its
//! own, and uses it as someone on call would. The scripts are in `xtask/cluster`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::arch::Arch;
use crate::command::{Run, as_root, say};
use crate::package::image::{self, ImageRoot};
use crate::tools::{apt, cache, conda, debian, prometheus};
use crate::{jdk, package};

const SOURCES: &str = "xtask/cluster";
const KUBERNETES: [&str; 5] = [
    "kubernetes-server=1.34.3",
    "kubernetes-node=1.34.3",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "etcd=3.4.16",
];
const COLLECTOR_VERSION: &str = "v0.165.0";
const AGENT_VERSION: &str = "2.34.0";
const PROGRAMS: [(&str, &str); 7] = [
    ("curl", "curl"),
    ("gcc", "gcc"),
    ("go", "golang-go"),
    ("ip", "iproute2"),
    ("jq", "jq"),
    ("mvn", "maven"),
    ("openssl", "openssl"),
];

pub fn run(options: package::PackageOptions) -> Result<()> {
    for (program, package) in PROGRAMS {
        apt::ensure_program(program, package)?;
    }
    let arch = Arch::host()?;
    let mut tools = vec![prometheus::ensure()?, ensure_collector()?];
    for package in KUBERNETES {
        tools.push(conda::ensure(&package.replace('=', "-"), &["--no-deps", package])?.join("bin"));
    }
    // Installing these would start a system service.
    let runtime = cache::ensure("container-runtime", |folder| {
        let packages = ["containerd", "runc", "containernetworking-plugins"];
        debian::unpack(folder, "bookworm", arch, &packages)
    })?;
    tools.extend(["usr/bin", "usr/sbin"].map(|folder| runtime.join(folder)));
    tools.extend(std::env::split_paths(
        &std::env::var_os("PATH").unwrap_or_default(),
    ));

    let packages = package::build(options.only(arch))?;
    let inputs = tempfile::tempdir()?;
    let inputs = inputs.path();
    fs::copy(packages.image, inputs.join("pinwatch.tar"))?;
    fs::copy(packages.chart, inputs.join("chart.tgz"))?;
    Command::new("tar")
        .args([
            "--extract",
            "--strip-components=2",
            "--wildcards",
            "*/bin/pinwatch",
            "--file",
        ])
        .arg(std::path::absolute(&packages.tarballs[0])?)
        .current_dir(inputs)
        .run()?;
    let java_home = jdk::ensure_home("21")?;
    build_workload(inputs, &java_home)?;
    build_base_image(inputs, arch)?;

    say("Starting the cluster, whose logs go to target/cluster");
    let setting = |name: &str, path: &Path| format!("{name}={}", path.display());
    as_root("env", "run a cluster in namespaces of its own")?
        .arg(setting("PATH", std::env::join_paths(tools)?.as_ref()))
        .arg(setting("JDK", &java_home))
        .arg(setting("CNI_PLUGINS", &runtime.join("usr/lib/cni")))
        .args([
            "timeout",
            "--kill-after=30",
            "20m",
            "bash",
            &format!("{SOURCES}/isolate.sh"),
        ])
        .args([inputs, &std::path::absolute("target/cluster")?])
        .run()
}

/// No registry has a build of the Collector, so this builds a small one from its Go modules.
fn ensure_collector() -> Result<PathBuf> {
    cache::ensure(&format!("otelcol-{COLLECTOR_VERSION}"), |folder| {
        let go = |arguments: &[&str]| Command::new("go").args(arguments).current_dir(folder).run();
        fs::create_dir_all(folder)?;
        fs::copy(format!("{SOURCES}/collector.go"), folder.join("main.go"))?;
        go(&["mod", "init", "otelcol"])?;
        let modules = [
            "go.opentelemetry.io/collector/otelcol",
            "go.opentelemetry.io/collector/receiver/otlpreceiver",
            "github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter",
        ];
        let modules = modules.map(|module| format!("{module}@{COLLECTOR_VERSION}"));
        go(&["get", &modules[0], &modules[1], &modules[2]])?;
        go(&["build", "-mod=mod", "."])
    })
}

fn build_workload(inputs: &Path, java_home: &Path) -> Result<()> {
    let agent = cache::ensure(
        &format!("opentelemetry-javaagent-{AGENT_VERSION}"),
        |folder| {
            Command::new("mvn")
                .args([
                    "--batch-mode",
                    "--quiet",
                    "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
                    "-Dmdep.stripVersion",
                ])
                .arg(format!(
                    "-Dartifact=io.opentelemetry.javaagent:opentelemetry-javaagent:{AGENT_VERSION}"
                ))
                .arg(format!("-DoutputDirectory={}", folder.display()))
                .run()
        },
    )?;
    let shop = inputs.join("shop");
    Command::new(java_home.join("bin/javac"))
        .args([&format!("{SOURCES}/Shop.java"), "-d"])
        .arg(&shop)
        .run()?;
    fs::copy(
        agent.join("opentelemetry-javaagent.jar"),
        shop.join("agent.jar"),
    )?;
    Command::new("chmod").args(["-R", "a+rX"]).arg(inputs).run()
}

/// It serves as each pod's sandbox. The test's JVMs run in it too, with this machine's libraries mounted.
fn build_base_image(inputs: &Path, arch: &'static Arch) -> Result<()> {
    let folder = inputs.join("base");
    fs::create_dir_all(folder.join("etc"))?;
    fs::write(folder.join("etc/passwd"), "shop:x:1:1::/:/pause\n")?;
    Command::new("gcc")
        .args(["-static", &format!("{SOURCES}/pause.c"), "-o"])
        .arg(folder.join("pause"))
        .run()?;
    let (roots, config) = (
        [ImageRoot { arch, folder }],
        json!({"Entrypoint": ["/pause"]}),
    );
    image::write(
        &inputs.join("base.tar"),
        "localhost/base:1",
        &roots,
        &config,
    )
}
