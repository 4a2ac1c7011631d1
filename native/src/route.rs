//! This module matches a path against a template such as `/v1/collections/{collection}/find`.

pub struct Template(Vec<Segment>);

enum Segment {
    Literal(Vec<u8>),
    /// `{name}` stands for one segment, which may be empty.
    Parameter,
    /// `{name:path}` stands for all the rest of the path.
    Rest,
}

impl Template {
    pub fn new(text: &str) -> Self {
        let segment = |text: &str| match text.starts_with('{') {
            true if text.ends_with(":path}") => Segment::Rest,
            true => Segment::Parameter,
            false => Segment::Literal(text.into()),
        };
        Self(text.split('/').map(segment).collect())
    }

    /// Says whether a path matches. If so, `parameters` holds its parameters, still
    /// percent-encoded.
    pub fn matches<'a>(&self, path: &'a [u8], parameters: &mut Vec<&'a [u8]>) -> bool {
        parameters.clear();
        let mut remaining = Some(path);
        for segment in &self.0 {
            let Some(rest) = remaining else { return false };
            let end = match segment {
                Segment::Rest => None,
                _ => rest.iter().position(|&byte| byte == b'/'),
            };
            let part = &rest[..end.unwrap_or(rest.len())];
            match segment {
                Segment::Literal(literal) if literal != part => return false,
                Segment::Literal(_) => {}
                _ => parameters.push(part),
            }
            remaining = end.map(|end| &rest[end + 1..]);
        }
        remaining.is_none()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_path_fits_when_its_segments_do(path in "(/a)?/[ab/]{0,7}") {
            let (parts, mut found): (Vec<_>, _) = (path.splitn(5, '/').collect(), vec![]);
            let fits = Template::new("/a/{one}/b/{rest:path}").matches(path.as_bytes(), &mut found);
            prop_assert_eq!(fits, matches!(parts[..], ["", "a", _, "b", _]));
            if fits {
                prop_assert_eq!(found, [parts[2].as_bytes(), parts[4].as_bytes()]);
            }
            let fits = Template::new("/a/{one}").matches(path.as_bytes(), &mut vec![]);
            prop_assert_eq!(fits, matches!(parts[..], ["", "a", _]));
        }
    }
}
