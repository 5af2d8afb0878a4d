//! Kubernetes quantities, such as `2Gi` and `500m`.

use serde_json::Value;

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub thousandths: u128,
    binary: bool,
}

impl Quantity {
    pub fn parse(value: &Value) -> Option<Self> {
        let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (number, suffix) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
        let power = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|power| power as u32);
        let (unit, binary) = match (power(&DECIMAL), power(&BINARY)) {
            (Some(power), _) => (1000u128.pow(power), false),
            (None, Some(power)) => (1000 * 1024u128.pow(power), true),
            (None, None) => {
                (10u128.checked_pow(u32::from(suffix.strip_prefix(['e', 'E'])?.parse::<u8>().ok()?) + 3)?, false)
            }
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let thousandths = digits.checked_mul(unit)?.div_ceil(10u128.checked_pow(fraction.len() as u32)?);
        Some(Self { thousandths, binary })
    }

    /// The form that Go writes: no fraction, and the largest suffix of the same family that loses nothing.
    pub fn canonical(self) -> String {
        let (mut number, base, suffixes) = match self.binary && self.thousandths.is_multiple_of(1000) {
            true => (self.thousandths / 1000, 1024, &BINARY[..]),
            false => (self.thousandths, 1000, &DECIMAL[..]),
        };
        if number == 0 {
            return "0".to_owned();
        }
        let mut power = 0;
        while number.is_multiple_of(base) && power + 1 < suffixes.len() {
            number /= base;
            power += 1;
        }
        format!("{number}{}", suffixes[power])
    }
}

/// The size of a quantity in thousandths. One that is absent or malformed has none.
pub fn size(value: &Value) -> u128 {
    Quantity::parse(value).map_or(0, |quantity| quantity.thousandths)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_take_their_canonical_form() {
        let cases = [
            (json!("2048Mi"), "2Gi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("1024Gi"), "1Ti"),
            (json!("1000Mi"), "1000Mi"),
            (json!("2000M"), "2G"),
            (json!("0.5"), "500m"),
            (json!("0Gi"), "0"),
            (json!(4), "4"),
        ];
        for (written, canonical) in cases {
            assert_eq!(Quantity::parse(&written).unwrap().canonical(), canonical, "{written}");
        }
        assert_eq!(size(&json!("2e3")), size(&json!("2k")));
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for written in [json!(""), json!("Gi"), json!("2GB"), json!("-1Gi"), json!("1e99"), json!(null), json!({})] {
            assert!(Quantity::parse(&written).is_none(), "{written}");
        }
    }
}
