//! Nave's end-to-end tests and benchmarks.
