//! Numbers as programs write them.

use crate::table::Kind;

/// Its kind, and its bits.
pub type Number = (Kind, u64);

#[inline]
pub fn plain(cell: &[u8]) -> Option<Number> {
    integer(cell).or_else(|| Some((Kind::Float, fast_float2::parse::<f64, _>(cell).ok()?.to_bits())))
}

#[inline]
pub fn integer(cell: &[u8]) -> Option<Number> {
    let digits = cell.strip_prefix(b"-").or(cell.strip_prefix(b"+")).unwrap_or(cell);
    let digit = |value: u64, &byte: &u8| {
        byte.is_ascii_digit().then(|| value.wrapping_mul(10).wrapping_add((byte - b'0').into()))
    };
    let magnitude = digits.iter().try_fold(0, digit)?;
    match (digits.len(), cell.first()? == &b'-') {
        (0, _) => None,
        (..19, false) => Some((Kind::Natural, magnitude)),
        // Only a float has a negative zero.
        (..19, true) => (magnitude != 0).then_some((Kind::Signed, magnitude.wrapping_neg())),
        _ => long_integer(str::from_utf8(cell).ok()?),
    }
}

#[cold]
fn long_integer(text: &str) -> Option<Number> {
    Some(match (text.parse::<i64>(), text.parse::<u64>()) {
        (Ok(_), Ok(value)) => (Kind::Natural, value),
        (Ok(value), _) => (Kind::Signed, value as u64),
        (_, Ok(value)) => (Kind::Unsigned, value),
        _ => (Kind::Oversize, text.parse::<f64>().ok()?.to_bits()),
    })
}

/// Most cells are a few digits, with perhaps a sign and a decimal `mark`. Up to eight of those are read as one word,
/// since a loop over them would be mispredicted at each change of length.
#[inline(always)]
pub fn short(cell: &[u8], mark: u8) -> Option<Number> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let is_negative = cell.first()? == &b'-';
    let text = &cell[usize::from(is_negative)..];
    let word = match (text.len(), text.first_chunk().zip(text.last_chunk())) {
        (..=8, Some((&first, &last))) => {
            u64::from(u32::from_le_bytes(first)) << (64 - 8 * text.len()) | u64::from(u32::from_le_bytes(last)) << 32
        }
        (length @ 1..4, _) => [0, length / 2, length - 1]
            .iter()
            .fold(0, |word, &at| word | u64::from(text[at]) << (8 * (8 - length + at))),
        _ => return None,
    };
    // The last digit's value is in the top byte, and zeros lead up to the first.
    let digits = word ^ (ONES * u64::from(b'0')) << (64 - 8 * text.len());
    let others = (digits | digits.wrapping_add(ONES * (0x80 - 10))) & (ONES * 0x80);
    if others == 0 {
        let magnitude = value_of(digits);
        // Only a float has a negative zero.
        let signed = || (magnitude != 0).then_some((Kind::Signed, magnitude.wrapping_neg()));
        return if is_negative { signed() } else { Some((Kind::Natural, magnitude)) };
    }
    let shift = others.trailing_zeros() - 7;
    if !others.is_power_of_two() || (word >> shift) as u8 != mark || text.len() == 1 {
        return None;
    }
    let (whole, fraction) = (digits & ((1 << shift) - 1), digits & !0xff << shift);
    // Both are exact, so the quotient is rounded once.
    let magnitude = value_of(whole << 8 | fraction) as i64 as f64 / POWERS[7 - shift as usize / 8];
    Some((Kind::Float, magnitude.to_bits() | u64::from(is_negative) << 63))
}

/// Of eight digits, the first in the lowest byte. Neighbours are joined into twos, fours and then all.
#[inline]
fn value_of(digits: u64) -> u64 {
    let twos = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_cells_are_read_as_any_others_are() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let byte = |_| match random.u8(..20) {
                0 => random.u8(..),
                1..3 => *random.choice(b"-./:,").unwrap(),
                _ => random.u8(b'0'..=b'9'),
            };
            let mut cell: Vec<u8> = (0..10).map(byte).collect();
            cell.truncate(random.usize(..=10));
            if let Some(number) = short(&cell, b'.') {
                assert_eq!(Some(number), plain(&cell), "{}", cell.escape_ascii());
                read += 1;
            }
        }
        assert!(read > 50_000);
        assert_eq!(short(b"-1234,567", b','), Some((Kind::Float, (-1234.567f64).to_bits())));
    }
}
