//! Means, with their 95% confidence intervals.

use std::fmt;

/// Student's t, by degrees of freedom. Each is on the safe side for more.
#[rustfmt::skip]
const T: [(usize, f64); 14] = [
    (1, 12.71), (2, 4.30), (3, 3.18), (4, 2.78), (5, 2.57), (6, 2.45), (7, 2.36), (8, 2.31),
    (9, 2.26), (11, 2.20), (14, 2.14), (19, 2.09), (29, 2.05), (59, 2.00),
];

pub struct Estimate {
    pub mean: f64,
    pub margin: f64,
}

impl FromIterator<f64> for Estimate {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let values = Vec::from_iter(values);
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let (_, t) = T
            .iter()
            .rfind(|(degrees, _)| *degrees < values.len())
            .unwrap();
        let margin = t * (squares / (count - 1.0) / count).sqrt();
        Self { mean, margin }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self { mean, margin }, digits) = (self, formatter.precision().unwrap_or(3));
        write!(formatter, "{mean:.digits$} ± {margin:.digits$}")
    }
}
