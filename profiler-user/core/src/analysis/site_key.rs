//! Recognises one site across JVMs and builds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::jdk::PROXY_PREFIXES;
use crate::model::{Cause, HeldSite};

/// What compilers put before a serial number.
const BEFORE_SERIAL: [&str; 4] = ["$", "$lambda-", "_closure", "__"];
/// What the JVM and proxy generators put before a random part, which reaches to the next `$` or `.`.
const BEFORE_RANDOM: [&str; 5] = [
    "/",
    "CGLIB$$",
    "$ByteBuddy$",
    "$MockitoMock$",
    "$HibernateProxy$",
];

/// A cause, a frame and a guilty frame, each by its [`stable_name`].
pub type SiteKey = (Cause, Option<String>, Option<String>);

/// `Class.method` without the parts that change from one build or run to the next.
pub fn stable_name(frame: &str) -> String {
    let mut stable = String::with_capacity(frame.len());
    for character in frame.chars() {
        let follows = |marks: &[&str]| marks.iter().any(|mark| stable.ends_with(mark));
        let varies = character.is_ascii_digit()
            && (follows(&BEFORE_SERIAL) || follows(&PROXY_PREFIXES))
            || !"$.".contains(character) && follows(&BEFORE_RANDOM);
        if !varies {
            stable.push(character);
        }
    }
    // `Frame::name` has none where a pasted line does.
    stable.replace('/', "")
}

pub fn key_of(site: &HeldSite) -> SiteKey {
    let stable = |frame: &Option<String>| frame.as_deref().map(stable_name);
    (site.cause, stable(&site.frame), stable(&site.guilty_frame))
}

/// Adds up the sites that are the same. The sum has the names, callers and stack of the costliest.
pub fn merge_sites(sites: impl IntoIterator<Item = HeldSite>) -> BTreeMap<SiteKey, HeldSite> {
    let mut sites: Vec<HeldSite> = sites.into_iter().collect();
    sites.sort_by_key(|site| Reverse(site.total_ns));
    let mut merged = BTreeMap::<SiteKey, HeldSite>::new();
    for site in sites {
        let key = key_of(&site);
        let Some(sum) = merged.get_mut(&key) else {
            merged.insert(key, site);
            continue;
        };
        // Every field is named, so that a new sum cannot be forgotten here.
        #[rustfmt::skip]
        let HeldSite {
            count, total_ns, compensated_ns, extra_carriers, max_ns, median_ns: _, p99_ns: _,
            cause: _, frame: _, guilty_frame: _, fixed_by_jdk24: _, waits_for: _, owner: _,
            advice: _, library_fix: _, stack: _, app_frame: _, callers: _, library: _, endpoint: _,
            native_call: _, forecast: _,
        } = site;
        sum.count += count;
        sum.total_ns += total_ns;
        sum.compensated_ns += compensated_ns;
        sum.extra_carriers = sum.extra_carriers.saturating_add(extra_carriers);
        sum.max_ns = sum.max_ns.max(max_ns);
        // Quantiles and forecasts cannot be added.
        sum.forecast = None;
        sum.median_ns = None;
        sum.p99_ns = None;
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::stable_name;

    #[test]
    fn generated_numbers_do_not_count() {
        for (one, other) in [
            ("a.Cache.lambda$get$0", "a.Cache.lambda$get$12"),
            ("a.Cache$1.run", "a.Cache$2.run"),
            ("a.CacheKt.get$lambda$3", "a.CacheKt.get$lambda$4"),
            ("a.CacheKt.get$lambda-3", "a.CacheKt.get$lambda-4"),
            ("a.Cache$.$anonfun$get$1", "a.Cache$.$anonfun$get$2"),
            (
                "a.Cache$_get_closure1.doCall",
                "a.Cache$_get_closure2.doCall",
            ),
            ("a.cache$get$fn__181.invoke", "a.cache$get$fn__207.invoke"),
            ("jdk.proxy1.$Proxy7.get", "jdk.proxy2.$Proxy31.get"),
            ("a.B$$Lambda/0x7f3a.run", "a.B$$Lambda/0x7e00.run"),
            (
                "a.B$$EnhancerByCGLIB$$f3a1.get",
                "a.B$$EnhancerByCGLIB$$90bc.get",
            ),
            ("a.B$MockitoMock$xQ3.get", "a.B$MockitoMock$Lp.get"),
        ] {
            assert_eq!(stable_name(one), stable_name(other));
        }
    }

    #[test]
    fn names_that_people_chose_do() {
        for (one, other) in [
            ("a.Cache.lambda$get$0", "a.Cache.lambda$put$0"),
            ("a.Http1.read", "a.Http2.read"),
            ("a.Hash.sha1", "a.Hash.sha256"),
            ("a.Proxy$Reader.run", "a.Proxy$Writer.run"),
            ("a.B$MockitoMock$x.get", "a.B$MockitoMock$x.put"),
        ] {
            assert_ne!(stable_name(one), stable_name(other));
        }
    }
}
