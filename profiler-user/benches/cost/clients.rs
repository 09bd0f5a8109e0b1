//! What each way of looking costs: a scrape, `top`, `watch` and OTLP.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use crate::footprint::small_jvms;
use crate::harness::jdk;
use crate::harness::process::Process;
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::time::patience;
use crate::print_head;
use crate::timing::{median, milliseconds, percent_during};
use crate::watcher::Daemon;
use crate::workload::Workload;

const TIME: Duration = Duration::from_secs(4);
const SETTLING: Duration = Duration::from_millis(1500);

static EXPORTED_BYTES: AtomicU64 = AtomicU64::new(0);

pub fn run() {
    scrape();
    println!();
    print_head("Client | Sites | Daemon CPU | Client CPU");
    for sites in [100, 1000] {
        let workload = Workload::start(jdk::release(21), &format!("bench_sites {sites} 5"));
        let daemon = Daemon::watching([workload.pid()]);
        let mut watch = daemon.client("watch");
        watch.args(["--format=json", "--min-duration=0s"]);
        for (name, mut command) in [("`watch`", watch), ("`top`", in_terminal(&daemon))] {
            let client = Process::spawn(&mut command);
            sleep(SETTLING);
            let mut own = 0.0;
            let percent = percent_during(daemon.pid(), || {
                own = percent_during(client.pid(), || sleep(TIME))
            });
            println!("| {name} | {sites} | {percent:.1} | {own:.1} |");
        }
        daemon.stop();

        let endpoint = format!("--otlp-endpoint=http://{}", start_collector());
        let daemon = Daemon::with_flags([workload.pid()], &[&endpoint, "--otlp-min-duration=1ms"]);
        sleep(SETTLING);
        let percent = percent_during(daemon.pid(), || sleep(TIME));
        daemon.stop();
        assert_ne!(EXPORTED_BYTES.swap(0, Ordering::Relaxed), 0);
        println!("| OTLP | {sites} | {percent:.1} | |");
    }
}

fn scrape() {
    print_head("JVMs | A scrape, ms | Its size, kB | `list`, ms | Daemon MB");
    let jvms = small_jvms(256, "bench_sites 1 1000");
    for count in [25, 256] {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let pids = jvms[..count].iter().map(|jvm| jvm.pid);
        let daemon = Daemon::with_flags(pids, &[&format!("--metrics-listen={address}")]);
        sleep(TIME);
        let mut page = String::new();
        let took = median(|| {
            page.clear();
            milliseconds(|| {
                let mut stream = TcpStream::connect(address).unwrap();
                stream.set_read_timeout(Some(patience())).unwrap();
                stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
                stream.read_to_string(&mut page).unwrap();
            })
        });
        assert!(
            page.contains(&format!("pid=\"{}\"", jvms[count - 1].pid)),
            "{page}"
        );
        let listed = median(|| crate::timing::command_ms(&daemon.client("list")));
        println!(
            "| {count} | {took:.1} | {} | {listed:.0} | {:.0} |",
            page.len() / 1000,
            daemon.megabytes()
        );
        daemon.stop();
    }
}

fn in_terminal(daemon: &Daemon) -> Command {
    let top = format!(
        "stty rows 50 cols 200 && exec '{}' top --connect '{}'",
        *PINWATCH,
        daemon.socket().display()
    );
    let mut script = sandbox::supervised("script");
    script
        .env("TERM", "xterm")
        .args(["--quiet", "--command", &top, "/dev/null"]);
    script
}

/// Accepts every request of one connection, as a collector on HTTP does.
fn start_collector() -> std::net::SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || -> io::Result<()> {
        let mut stream = BufReader::new(listener.accept()?.0);
        let (mut line, mut length) = (String::new(), 0);
        while stream.read_line(&mut line)? != 0 {
            if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
                length = value.trim().parse().unwrap();
            } else if line == "\r\n" {
                io::copy(&mut stream.by_ref().take(length), &mut io::sink())?;
                EXPORTED_BYTES.fetch_add(length, Ordering::Relaxed);
                stream
                    .get_mut()
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
            }
            line.clear();
        }
        Ok(())
    });
    address
}
