//! A stand-in for Flux's helm-controller, and for whatever chart a release names.

mod chart;
pub mod release;
