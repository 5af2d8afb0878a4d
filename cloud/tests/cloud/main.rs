//! The crate through its public interface.
#![allow(clippy::unwrap_used)]

mod delivery;
mod expiry;
mod identity;
mod leaks;
mod parsers;
mod reading;
mod rights;
mod samples;
