//! A gate's result as JUnit XML: a test for each site, one for the share held, and one for what was seen.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::text;
use crate::model::{GateResult, HeldSite};
use crate::wording::{self, escape};

struct TestCase {
    class: String,
    name: String,
    /// The element for a test that did not pass, with its message and its text.
    problem: Option<(&'static str, String, String)>,
}

pub fn write(out: &mut impl Write, result: &GateResult) -> io::Result<()> {
    let cases = cases(result);
    let count = |element: &str| {
        let problems = cases.iter().filter_map(|case| case.problem.as_ref());
        problems
            .filter(|problem| problem.0 == element)
            .count()
            .to_string()
    };
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suite = xml.create_element("testsuite").with_attributes([
        ("name", "pinwatch"),
        ("tests", &cases.len().to_string()),
        ("failures", &count("failure")),
        ("errors", &count("error")),
        ("skipped", &count("skipped")),
    ]);
    suite.write_inner_content(|xml| cases.iter().try_for_each(|case| case.write(xml)))?;
    out.write_all(b"\n")
}

fn cases(result: &GateResult) -> Vec<TestCase> {
    let overall = |name: &str, element, sentences: &[String]| TestCase {
        class: "pinwatch".into(),
        name: name.into(),
        problem: (!sentences.is_empty()).then(|| (element, sentences.join(" "), String::new())),
    };
    let of_site = |site: &HeldSite, problem: Option<(&'static str, String)>| TestCase {
        class: format!("pinwatch.{}", site.cause.name()),
        name: text::site_title(site),
        problem: problem.map(|(element, message)| (element, message, text::site_details(site))),
    };
    let counted = result.sites.iter().map(|judged| {
        let message = judged.breach.as_ref().map(ToString::to_string);
        of_site(&judged.site, message.map(|message| ("failure", message)))
    });
    let passed_over = [
        (&result.allowed, "The allow-list excuses it."),
        (&result.known, "It is no worse than in the baseline."),
        (&result.class_preparation, "It happens once for each class."),
    ];
    let allowed = passed_over.into_iter().flat_map(|(sites, why)| {
        sites
            .iter()
            .map(move |site| of_site(site, Some(("skipped", why.into()))))
    });
    let share_breaches = Vec::from_iter(result.share_breaches.iter().map(ToString::to_string));
    let uncertainties = wording::uncertainties(result);
    let overall = [
        overall("every JVM was watched", "error", &uncertainties),
        overall("held share of carrier time", "failure", &share_breaches),
    ];
    overall.into_iter().chain(counted).chain(allowed).collect()
}

impl TestCase {
    fn write(&self, xml: &mut Writer<impl Write>) -> io::Result<()> {
        let case = xml.create_element("testcase");
        let case =
            case.with_attributes([("classname", &*self.class), ("name", &escape(&self.name))]);
        let Some((element, message, details)) = &self.problem else {
            return case.write_empty().map(drop);
        };
        let problem = |xml: &mut Writer<_>| {
            let problem = xml
                .create_element(*element)
                .with_attribute(("message", &*escape(message)));
            problem
                .write_text_content(BytesText::new(details))
                .map(drop)
        };
        case.write_inner_content(problem).map(drop)
    }
}
