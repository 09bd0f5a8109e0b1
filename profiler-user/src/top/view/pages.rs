//! The pages that cover the main screen: a bottleneck, a site, an episode, the verdict, and the help.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::cells::{self, Lines};
use super::glyphs;
use crate::export::brief::site_rows;
use crate::export::text::{TextLine, excerpt};
use crate::model::{Bottleneck, Cause, CpuActivity, CpuSite, Episode, HeldSite};
use crate::top::keys::KEYS;
use crate::top::state::DetailPage;
use crate::wording::{stalls, thread};

pub fn lines(page: &DetailPage, width: usize) -> Lines {
    let mut sheet = PageLines {
        lines: Vec::new(),
        width,
    };
    match page {
        DetailPage::Help => sheet.help(),
        DetailPage::Verdict(diagnosis) => {
            let title = format!("Verdict: {}", diagnosis.verdict.name());
            sheet.prose(&title, &diagnosis.summary);
            for note in &diagnosis.notes {
                sheet.lines.push(Line::default());
                sheet.paragraph(note);
            }
            if let Some(deadlock) = &diagnosis.deadlock {
                sheet.listing("Who waits for whom", &excerpt::links(&deadlock.links));
            }
        }
        DetailPage::Bottleneck(bottleneck) => sheet.bottleneck(bottleneck),
        DetailPage::CpuSite(site) => sheet.cpu_site(site),
        DetailPage::Site { site, example } => sheet.site(site, example.as_deref()),
        DetailPage::Episode {
            episode,
            age_ns,
            site,
        } => sheet.episode(episode, *age_ns, site.as_deref()),
    }
    sheet.lines
}

struct PageLines {
    lines: Lines,
    width: usize,
}

impl PageLines {
    fn bottleneck(&mut self, bottleneck: &Bottleneck) {
        let title = format!("Bottleneck: {}", bottleneck.kind.name());
        self.prose(&title, &stalls::bottleneck(bottleneck, false));
        self.prose("Advice", stalls::advice(bottleneck.kind));
        self.listing("What they wait behind", &excerpt::holders(bottleneck));
        self.listing("Where they wait", &excerpt::stack(&bottleneck.stack));
    }

    fn site(&mut self, site: &HeldSite, example: Option<&Episode>) {
        let time = |duration_ns: Option<u64>| duration_ns.map_or("unknown".into(), cells::duration);
        let text = format!(
            "{} held carriers for {} in {}: median {}, p99 {}, max {}.",
            site.frame.as_deref().unwrap_or("An unknown place"),
            cells::duration(site.total_ns),
            cells::counted(site.count, "episode"),
            time(site.median_ns),
            time(site.p99_ns),
            time(site.max_ns),
        );
        self.prose(&format!("Site: {}", site.cause.name()), &text);
        if site.extra_carriers != 0 {
            let carriers = cells::counted(site.extra_carriers.into(), "carrier");
            self.paragraph(&format!("It grew the pool by {carriers}."));
        }
        self.advice(site);
        self.listing("Stack", &excerpt::stack(&site.stack));
        match example {
            Some(episode) => self.listing("Its oldest open episode", &excerpt::wait(episode)),
            None => self.listing("Wait", &excerpt::site_wait(site)),
        }
    }

    fn episode(&mut self, episode: &Episode, age_ns: u64, site: Option<&HeldSite>) {
        let name = match &episode.virtual_thread {
            Some(known) => thread(known.id, known.name.as_deref()),
            None => "An unknown thread".into(),
        };
        let text = format!(
            "{name} has held {} (tid {}) for {}{}.",
            episode.carrier.name.as_deref().unwrap_or("a carrier"),
            episode.carrier.tid,
            if episode.began_before_attach {
                "at least "
            } else {
                ""
            },
            cells::duration(age_ns),
        );
        self.prose(&format!("Open episode: {}", episode.cause.name()), &text);
        if let Some(site) = site {
            self.advice(site);
        }
        self.listing("Stack", &excerpt::stack(&episode.stack));
        self.listing("Wait", &excerpt::wait(episode));
    }

    fn cpu_site(&mut self, site: &CpuSite) {
        let text = format!(
            "{} used {} of CPU while other virtual threads queued, going by {}.",
            site.frame.as_deref().unwrap_or("An unknown place"),
            cells::duration(site.cpu_ns),
            cells::counted(site.samples, "sample"),
        );
        self.prose(&format!("CPU site: {}", site.activity.name()), &text);
        let advice = match site.activity {
            CpuActivity::Computing => {
                "This is not pinning. Move long computations to a pool of platform threads, and \
                 replace a spin with a wait that parks."
            }
            CpuActivity::Yielding => {
                "This is not pinning. Replace the loop around Thread.yield with a wait that parks."
            }
            CpuActivity::Native => {
                "This is not pinning. Give the native call a bounded pool of platform threads."
            }
            CpuActivity::Unknown => "This is not pinning.",
        };
        self.prose("Advice", advice);
        self.listing("Stack", &excerpt::stack(&site.stack));
    }

    fn advice(&mut self, site: &HeldSite) {
        self.prose("Advice", &site.advice);
        for (label, text) in site_rows(site)
            .iter()
            .filter(|(_, text)| *text != site.advice)
        {
            self.paragraph(&format!("{label}: {text}"));
        }
    }

    fn help(&mut self) {
        self.heading("Keys");
        for (keys, meaning) in KEYS {
            let keys = format!("{keys:<15}").cyan().bold();
            self.lines.push(Line::from(vec![keys, meaning.into()]));
        }
        self.prose(
            "Timelines",
            "A column is 100 ms. A capital letter means that the carrier was held for half of it \
             or more, and a small one for at least 1 ms. The queue is the virtual threads that \
             were ready to run and had no carrier.",
        );
        let holds = Cause::ALL.iter().copied().map(glyphs::held);
        let activities: Vec<_> = holds.chain(glyphs::STATES).collect();
        for row in activities.chunks((self.width / 20).max(1)) {
            let spans = row.iter().flat_map(|activity| {
                let [glyph, name] = glyphs::entry(*activity);
                [glyph, cells::fit(&name.content, 19).into()]
            });
            self.lines.push(spans.collect());
        }
    }

    fn heading(&mut self, title: &str) {
        if !self.lines.is_empty() {
            self.lines.push(Line::default());
        }
        self.lines.push(cells::rule(title, "", self.width));
    }

    fn prose(&mut self, title: &str, text: &str) {
        self.heading(title);
        self.paragraph(text);
    }

    fn paragraph(&mut self, text: &str) {
        let lines = cells::wrap(text, self.width, 0);
        self.lines.extend(lines.into_iter().map(Line::from));
    }

    /// Lines that are too long wrap, since the mark of a guilty frame is at its end.
    fn listing(&mut self, title: &str, lines: &[TextLine]) {
        if !lines.is_empty() {
            self.heading(title);
        }
        for line in lines {
            let style = match line.is_guilty {
                true => Style::new().red().bold(),
                false => Style::new(),
            };
            let parts = cells::wrap(&line.text, self.width, 4).into_iter();
            self.lines
                .extend(parts.map(|part| Span::styled(part, style).into()));
        }
    }
}
