//! End-to-end tests on real API servers, with stand-ins for KubeVirt, CDI and OVN-Kubernetes.
#![cfg(test)]

mod admission;
mod compute;
mod console;
mod deletion;
mod enrolment;
mod faults;
mod generated;
mod isolation;
mod lab;
mod network;
mod placement;
mod quickstart;
mod rights;
mod sandbox;
mod upstream;
