//! No fault repeats any of its input.

use std::collections::BTreeSet;

use nave_cloud::Data;
use nave_crds::cloud::{Provider, Provider::*};

use crate::samples::*;

/// No message has two of these letters in a row, so even a part of it is found.
const MARKER: &str = "QZXJQZXJQZXJ";
const SYNTAX: &[&[u8]] = &[
    b"\"",
    b"'",
    b":",
    b": ",
    b"- ",
    b"[",
    b"]",
    b"{",
    b"}",
    b",",
    b"\n",
    b"\n  ",
    b"\t",
    b"\r",
    b"\0",
    b"\\",
    b"&",
    b"*",
    b"!",
    b"!!int ",
    b"<<: ",
    b"? ",
    b"|",
    b"#",
    b"%",
    b"---\n",
    b"\xff",
    b"\xc3\xa4",
    b"-----BEGIN ",
    b"@",
];

fn corrupt(data: &mut Data, random: &mut fastrand::Rng) {
    let bytes = &mut random.choice(data.values_mut()).unwrap().0;
    let at = random.usize(..=bytes.len());
    let end = (at + random.usize(..12)).min(bytes.len());
    let syntax = *random.choice(SYNTAX).unwrap();
    match random.u8(..5) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, syntax.iter().copied())),
        3 => drop(bytes.splice(at..end, MARKER.bytes())),
        _ => drop(bytes.splice(at..at, [syntax, MARKER.as_bytes()].concat())),
    }
}

#[test]
fn damaged_material_is_never_quoted() {
    let (chain, key) = certificate(2040);
    let user = format!("client-certificate-data: {}, client-key-data: {}", base64(&chain), base64(&key));
    let more = [
        (Azure, secret(Azure, &format!("{MARKER}\n{key}{chain}"))),
        (Openstack, data(&[("clouds.yaml", clouds_yaml(MARKER)), ("cacert", chain)])),
        (Kubevirt, data(&[("kubeconfig", kubeconfig("", &user)), ("namespace", "guests".into())])),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (provider, whole) in Provider::ALL.map(|provider| (provider, secret(provider, MARKER))).into_iter().chain(more)
    {
        let mut faults = BTreeSet::new();
        for _ in 0..1000 {
            let mut data = whole.clone();
            (0..random.u8(1..4)).for_each(|_| corrupt(&mut data, &mut random));
            if let Err(fault) = read(provider, &data).and_then(|account| account.deliver("west", &site(provider))) {
                faults.insert(format!("{fault} {fault:?}"));
            }
        }
        assert!(faults.len() >= 3, "{provider}: the damage reached too few checks: {faults:?}");
        for fault in faults {
            assert!(["QZ", "ZX", "XJ", "JQ"].iter().all(|part| !fault.contains(part)), "{provider}: {fault}");
        }
    }
}
