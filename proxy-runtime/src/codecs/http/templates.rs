//! Matches a path against a template.

use percent_encoding::percent_decode_str;
use sessc_ir::wire::Segment;

use crate::codecs::paths;
use crate::codecs::seen::Captures;

/// A path's segments, in one of the two ways that servers read it.
pub struct Path {
    segments: Vec<Vec<u8>>,
    ignores_case: bool,
}

impl Path {
    /// Split, then decoded, so that `%2F` stays inside its segment.
    pub fn as_sent(path: &str) -> Path {
        let segments = path.strip_prefix('/').unwrap_or(path).split('/');
        Path {
            segments: segments.map(|s| percent_decode_str(s).collect()).collect(),
            ignores_case: false,
        }
    }

    /// As the most forgiving of routers would read it.
    pub fn normalised(path: &str) -> Path {
        let normal = paths::normalise(path);
        let segments = normal.split(|byte| *byte == b'/').skip(1);
        Path {
            segments: segments.map(<[u8]>::to_vec).collect(),
            ignores_case: true,
        }
    }

    pub fn fit(&self, template: &[Segment]) -> Option<Captures> {
        let same = |sent: &[u8], wanted: &str| match self.ignores_case {
            true => sent.eq_ignore_ascii_case(wanted.as_bytes()),
            false => sent == wanted.as_bytes(),
        };
        let mut captures = Captures::new();
        let mut rest = self.segments.as_slice();
        for segment in template {
            let (name, value) = match segment {
                Segment::Literal(wanted) => {
                    same(rest.split_off_first()?, wanted).then_some(())?;
                    continue;
                }
                Segment::One {
                    prefix,
                    name,
                    suffix,
                } => {
                    let (start, tail) = rest.split_off_first()?.split_at_checked(prefix.len())?;
                    let (value, end) = tail.split_at(tail.len().checked_sub(suffix.len())?);
                    (same(start, prefix) && same(end, suffix) && !value.is_empty()).then_some(())?;
                    (name, value.to_vec())
                }
                Segment::Rest(name) => (name, std::mem::take(&mut rest).join(&b'/')),
            };
            captures.extend(name.clone().map(|name| (name, value)));
        }
        rest.is_empty().then_some(captures)
    }
}
