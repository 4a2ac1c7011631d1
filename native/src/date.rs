//! This module converts dates between RFC 3339 text and milliseconds since 1970.

use time::{Date, Month};

const DAY: i64 = 86_400_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// Extended JSON's relaxed form writes only the years 1970 to 9999 as text.
const PRINTABLE: std::ops::Range<i64> = 0..253_402_300_800_000;

const NOT_A_DATE: &str = "Expected an RFC 3339 date with an offset, such as 2021-06-15T16:08:10Z";
const OUT_OF_RANGE: &str = "A part of this date is out of its range";
const TOO_FINE: &str = "A date holds whole milliseconds, and this one is finer";

/// Reads a date. Digits past the millisecond are dropped, or are refused when `exact` is set.
pub fn parse(text: &str, exact: bool) -> Result<i64, &'static str> {
    let (head, rest) = text.as_bytes().split_at_checked(19).ok_or(NOT_A_DATE)?;
    if !(has_shape(head, b"0000-00-00T00:00:00") || has_shape(head, b"0000-00-00 00:00:00")) {
        return Err(NOT_A_DATE);
    }
    let (fraction, zone) = match rest {
        [b'.', rest @ ..] if rest.first().is_some_and(u8::is_ascii_digit) => {
            rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count())
        }
        _ => (&[][..], rest),
    };
    let offset = match zone {
        [b'Z' | b'z'] => 0,
        // The colon is optional because mongoexport leaves it out.
        [sign @ (b'+' | b'-'), at @ ..] if has_shape(at, b"00:00") || has_shape(at, b"0000") => {
            let minutes = 60 * number(&at[..2]) + number(&at[at.len() - 2..]);
            if *sign == b'-' { -minutes } else { minutes }
        }
        _ => return Err(NOT_A_DATE),
    };
    if exact && fraction.iter().skip(3).any(|&digit| digit != b'0') {
        return Err(TOO_FINE);
    }
    let year = number(&head[..4]);
    let [month, day, hour, minute, second] = [5, 8, 11, 14, 17].map(|at| number(&head[at..at + 2]));
    if year == 0 || hour > 23 || minute > 59 || second > 59 || offset.abs() >= 24 * 60 {
        return Err(OUT_OF_RANGE);
    }
    let date = Month::try_from(month as u8)
        .and_then(|month| Date::from_calendar_date(year as i32, month, day as u8))
        .map_err(|_| OUT_OF_RANGE)?;
    let milliseconds = number(&[0, 1, 2].map(|at| *fraction.get(at).unwrap_or(&b'0')));
    let seconds = (hour * 60 + minute - offset) * 60 + second;
    Ok((i64::from(date.to_julian_day()) - JULIAN_DAY_OF_1970) * DAY + seconds * 1000 + milliseconds)
}

/// Returns a date's text in UTC, if the date is in the years 1970 to 9999.
pub fn text(milliseconds: i64) -> Option<String> {
    if !PRINTABLE.contains(&milliseconds) {
        return None;
    }
    let date = Date::from_julian_day((milliseconds / DAY + JULIAN_DAY_OF_1970) as i32).ok()?;
    let (year, month, day) = date.to_calendar_date();
    let (seconds, fraction) = (milliseconds % DAY / 1000, milliseconds % 1000);
    let (month, hour, minute, second) =
        (month as u8, seconds / 3600, seconds / 60 % 60, seconds % 60);
    let whole = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}");
    Some(if fraction == 0 { whole + "Z" } else { format!("{whole}.{fraction:03}Z") })
}

/// Says whether `text` matches `shape`, in which a zero stands for any digit.
fn has_shape(text: &[u8], shape: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        _ => byte.eq_ignore_ascii_case(wanted),
    };
    text.len() == shape.len() && text.iter().zip(shape).all(fits)
}

fn number(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn offsets_and_fractions() {
        assert_eq!(parse("1970-01-01 02:00:00.5+0200", true), Ok(500));
        assert_eq!(parse("1969-12-31t23:59:59.9999z", false), Ok(-1));
        assert_eq!(parse("1969-12-31T23:59:59.9999Z", true), Err(TOO_FINE));
        assert_eq!(parse("2021-02-29T00:00:00Z", true), Err(OUT_OF_RANGE));
        assert_eq!(parse("2021-02-28T00:00:00", true), Err(NOT_A_DATE));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_is_read_back(milliseconds in PRINTABLE) {
            prop_assert_eq!(parse(&text(milliseconds).unwrap(), true), Ok(milliseconds));
        }

        #[test]
        fn only_printable_dates_have_text(milliseconds: i64) {
            prop_assert_eq!(text(milliseconds).is_some(), PRINTABLE.contains(&milliseconds));
        }
    }
}
