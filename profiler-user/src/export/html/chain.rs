//! Draws who waits for whom: a column of boxes, with an arrow from each to what it needs.

use std::collections::HashMap;

use indexmap::IndexMap;
use maud::{Markup, html};

use super::sites;
use crate::model::{Dependency, Frame, Link};
use crate::wording::{self, counted, escape, phrases, short_frame};

const MAX_GROUPS: usize = 12;
const LEFT: usize = 2;
const WIDTH: usize = 660;
const HEIGHT: usize = 68;
const PITCH: usize = 112;
/// What fits into a box.
const LINE_CHARACTERS: usize = 84;

struct Node {
    class: &'static str,
    lines: [String; 3],
}

struct Edge {
    from: usize,
    to: usize,
    label: &'static str,
}

pub(super) fn section(links: &[Link]) -> Markup {
    let groups = group(links);
    let (nodes, edges) = graph(&groups[..groups.len().min(MAX_GROUPS)]);
    let is_step = |edge: &&Edge| edge.to == edge.from + 1;
    let size = format!(
        "0 0 1000 {}",
        (nodes.len() * PITCH + HEIGHT + 4).saturating_sub(PITCH)
    );
    html! {
        @if !links.is_empty() {
            section.chain {
                h2 { "Who waits for whom" }
                svg viewBox=(size) role="img" aria-label="Graph of the wait chain" {
                    @for edge in edges.iter().filter(is_step) { (step(edge)) }
                    @for (track, edge) in edges.iter().filter(|edge| !is_step(edge)).enumerate() { (detour(track, edge)) }
                    @for (row, node) in nodes.iter().enumerate() {
                        g class=(node.class) transform={ "translate(" (LEFT) " " (top(row)) ")" } {
                            title { (escape(&node.lines.join(" "))) }
                            rect width=(WIDTH) height=(HEIGHT) rx="8" {}
                            @for (index, line) in node.lines.iter().enumerate() {
                                text x="14" y=(21 + 18 * index) { (escape(&shortened(line))) }
                            }
                        }
                    }
                }
                @if let Some(rest @ 1..) = groups.len().checked_sub(MAX_GROUPS) {
                    p.hint { "And " (rest) " more groups of threads, which the JSON report lists." }
                }
                @for link in groups.iter().take(MAX_GROUPS).map(|group| group[0]) {
                    details {
                        summary { (escape(&phrases::link(link))) }
                        @if let Some(stack) = &link.waiter.stack { (sites::frames(stack)) }
                    }
                }
            }
        }
    }
}

/// Hundreds of threads may wait at one place for one thing.
fn group(links: &[Link]) -> Vec<Vec<&Link>> {
    let mut groups = IndexMap::<_, Vec<&Link>>::new();
    for link in links {
        let key = (
            place(link),
            link.waiter.mounted,
            format!("{:?}", link.dependency),
        );
        groups.entry(key).or_default().push(link);
    }
    groups.into_values().collect()
}

fn place(link: &Link) -> Option<String> {
    link.waiter.stack.as_ref()?.place().map(Frame::name)
}

fn graph(groups: &[Vec<&Link>]) -> (Vec<Node>, Vec<Edge>) {
    let mut nodes: Vec<Node> = groups.iter().map(|group| node(group)).collect();
    let rows = groups.iter().enumerate();
    let rows: HashMap<u64, usize> = rows
        .flat_map(|(row, group)| group.iter().map(move |link| (link.waiter.thread.id, row)))
        .collect();
    let mut shared = |dependency: Dependency, title: &str, line: &str| {
        let is_needed = groups
            .iter()
            .any(|group| group[0].dependency == Some(dependency));
        is_needed.then(|| {
            let lines = [title.into(), line.into(), String::new()];
            nodes.push(Node {
                class: "shared",
                lines,
            });
            nodes.len() - 1
        })
    };
    let poller = shared(
        Dependency::Poller,
        "The socket poller",
        "It is a virtual thread itself.",
    );
    let carriers = shared(
        Dependency::Carrier,
        "A carrier",
        "One is free only when its virtual thread lets go.",
    );

    let mut edges = Vec::new();
    let mut connect = |from: Option<usize>, to: Option<usize>, label| {
        edges.extend(from.zip(to).map(|(from, to)| Edge { from, to, label }));
    };
    for (row, link) in groups.iter().map(|group| group[0]).enumerate() {
        let row = Some(row);
        match link.dependency {
            Some(Dependency::Owner(id)) => {
                let label = phrases::owned_by(link.resource.as_ref());
                connect(row, rows.get(&id).copied(), label);
            }
            Some(Dependency::FirstWaiter(id)) => connect(row, rows.get(&id).copied(), "behind"),
            Some(Dependency::Poller) => connect(row, poller, "needs"),
            Some(Dependency::Carrier) => connect(row, carriers, "needs"),
            None => {}
        }
        if link.waiter.mounted == Some(true) {
            connect(carriers, row, "held by");
        }
    }
    connect(poller, carriers, "needs");
    (nodes, edges)
}

fn node(group: &[&Link]) -> Node {
    let link = group[0];
    let mut title = phrases::info(&link.waiter);
    if let others @ 1.. = group.len() as u64 - 1 {
        title += &format!(" and {}", counted(others, "other", "others"));
    }
    let wait = link
        .resource
        .as_ref()
        .map(|resource| format!("waits for {}", wording::resource(resource)));
    let place = place(link).map(|frame| format!("in {}", short_frame(&frame)));
    let mut lines = [title].into_iter().chain(place).chain(wait);
    let is_mounted = link.waiter.mounted == Some(true);
    Node {
        class: if is_mounted { "mounted" } else { "thread" },
        lines: std::array::from_fn(|_| lines.next().unwrap_or_default()),
    }
}

/// Drops the middle, since threads' names differ at their ends.
fn shortened(line: &str) -> String {
    const START: usize = 20;
    let length = line.chars().count();
    if length <= LINE_CHARACTERS {
        return line.into();
    }
    let end = line.chars().skip(length + START + 1 - LINE_CHARACTERS);
    line.chars().take(START).chain(['…']).chain(end).collect()
}

fn top(row: usize) -> usize {
    2 + row * PITCH
}

/// An arrow down to the next box.
fn step(edge: &Edge) -> Markup {
    let x = LEFT + 60;
    let start = top(edge.from) + HEIGHT;
    let end = top(edge.to) - 2;
    html! {
        path d=(format!("M{x} {start}V{end}m-5 -8l5 8l5 -8")) {}
        text.label x=(x + 12) y=((start + end) / 2 + 4) { (edge.label) }
    }
}

/// An arrow around the boxes between.
fn detour(track: usize, edge: &Edge) -> Markup {
    let right = LEFT + WIDTH;
    let x = LEFT + WIDTH + 30 + track % 4 * 70;
    let start = top(edge.from) + HEIGHT * 2 / 3;
    let end = top(edge.to) + HEIGHT / 3;
    html! {
        path d=(format!("M{right} {start}H{x}V{end}H{}m8 -5l-8 5l8 5", right + 2)) {}
        text.label x=(x + 8) y=((start + end) / 2 + 4) { (edge.label) }
    }
}
