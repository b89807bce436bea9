//! The smallest parts of Thrift's binary and compact protocols.

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Bool,
    I8,
    I16,
    I32,
    I64,
    Double,
    Binary,
    Uuid,
    Struct,
    List,
    Set,
    Map,
}

/// Each type's number in the binary protocol and in the compact one, which has two for `bool`.
const TAGS: [(Tag, u8, u8); 13] = [
    (Tag::Bool, 2, COMPACT_TRUE),
    (Tag::Bool, 2, COMPACT_FALSE),
    (Tag::I8, 3, 3),
    (Tag::I16, 6, 4),
    (Tag::I32, 8, 5),
    (Tag::I64, 10, 6),
    (Tag::Double, 4, 7),
    (Tag::Binary, 11, 8),
    (Tag::List, 15, 9),
    (Tag::Set, 14, 10),
    (Tag::Map, 13, 11),
    (Tag::Struct, 12, 12),
    (Tag::Uuid, 16, 13),
];
pub const COMPACT_TRUE: u8 = 1;
pub const COMPACT_FALSE: u8 = 2;
pub const BINARY_START: [u8; 3] = [0x80, 1, 0];
pub const COMPACT_START: u8 = 0x82;
pub const COMPACT_VERSION: u8 = 1;

/// What Thrift's own libraries allow by default.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// At least this many more bytes must come.
    Short(usize),
    Malformed(&'static str),
}

pub const OTHER_STYLE: Stop =
    Stop::Malformed("it is not in the protocol and transport that the wire declares");

type Taken<T> = Result<T, Stop>;

/// What comes before a message's one struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Vec<u8>,
    pub kind: u8,
    pub sequence: i32,
}

/// A field's id and type, and the value of a compact `bool`, which is all there is to it.
pub struct FieldStart {
    pub id: i16,
    pub tag: Tag,
    pub flag: Option<bool>,
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub compact: bool,
}

impl Tag {
    pub fn number(self, compact: bool) -> u8 {
        let listed = TAGS.iter().find(|(tag, ..)| *tag == self);
        listed.map_or(
            0,
            |&(_, binary, short)| if compact { short } else { binary },
        )
    }
}

impl<'a> Cursor<'a> {
    pub fn header(&mut self) -> Taken<Header> {
        let (kind, sequence, name);
        if self.compact {
            let [start, second] = self.array()?;
            if (start, second & 0x1f) != (COMPACT_START, COMPACT_VERSION) {
                return Err(OTHER_STYLE);
            }
            (kind, sequence, name) = (second >> 5, self.varint()? as i32, self.binary()?);
        } else if self.rest.first().is_some_and(|first| *first >= 0x80) {
            let [start @ .., last] = self.array::<4>()?;
            if start != BINARY_START {
                return Err(OTHER_STYLE);
            }
            (kind, name, sequence) = (last, self.binary()?, i32::from_be_bytes(self.array()?));
        } else {
            // The old form starts with the name. A frame would start alike, but no name follows.
            let [high, _, _, _, first] = { *self }.array()?;
            if high != 0 || !first.is_ascii_graphic() {
                return Err(OTHER_STYLE);
            }
            (name, [kind], sequence) = (
                self.binary()?,
                self.array()?,
                i32::from_be_bytes(self.array()?),
            );
        }
        Ok(Header {
            name: name.to_vec(),
            kind,
            sequence,
        })
    }

    /// `None` at the end of a struct. `previous` is the id of the field before, or 0.
    pub fn field(&mut self, previous: i16) -> Taken<Option<FieldStart>> {
        let [byte] = self.array()?;
        let (delta, number) = if self.compact {
            (byte >> 4, byte & 0xf)
        } else {
            (0, byte)
        };
        if byte == 0 {
            return Ok(None);
        }
        let tag = self.tag(number)?;
        let id = match delta {
            0 => Some(self.integer(Tag::I16)? as i16),
            delta => previous.checked_add(delta.into()),
        };
        Ok(Some(FieldStart {
            id: id.ok_or(Stop::Malformed("a field's id is out of range"))?,
            tag,
            flag: (self.compact && tag == Tag::Bool).then_some(number == COMPACT_TRUE),
        }))
    }

    /// The size of a list, a set or a map, and the types that its values take by turns.
    pub fn collection(&mut self, tag: Tag) -> Taken<(usize, [Tag; 2])> {
        let (size, numbers) = match (tag, self.compact) {
            (Tag::Map, true) => match self.size()? {
                0 => (0, [0; 2]),
                size => (size, self.array().map(|[both]| [both >> 4, both & 0xf])?),
            },
            (Tag::Map, false) => {
                let numbers = self.array()?;
                (self.size()?, numbers)
            }
            (_, true) => match self.array()? {
                [byte] if byte >> 4 == 0xf => (self.size()?, [byte & 0xf; 2]),
                [byte] => ((byte >> 4).into(), [byte & 0xf; 2]),
            },
            (_, false) => {
                let [number] = self.array()?;
                (self.size()?, [number; 2])
            }
        };
        let [first, second] = numbers;
        Ok(match size {
            0 => (0, [tag; 2]),
            size => (size, [self.tag(first)?, self.tag(second)?]),
        })
    }

    pub fn integer(&mut self, tag: Tag) -> Taken<i64> {
        Ok(match (tag, self.compact) {
            (Tag::Bool | Tag::I8, _) => i8::from_be_bytes(self.array()?).into(),
            (Tag::I16, false) => i16::from_be_bytes(self.array()?).into(),
            (Tag::I32, false) => i32::from_be_bytes(self.array()?).into(),
            (_, false) => i64::from_be_bytes(self.array()?),
            (_, true) => {
                let bits = self.varint()?;
                if tag == Tag::I16 && bits >> 16 != 0 || tag == Tag::I32 && bits >> 32 != 0 {
                    return Err(Stop::Malformed("a number has more bits than its type"));
                }
                (bits >> 1) as i64 ^ -((bits & 1) as i64)
            }
        })
    }

    pub fn double(&mut self) -> Taken<f64> {
        let read = if self.compact {
            f64::from_le_bytes
        } else {
            f64::from_be_bytes
        };
        self.array().map(read)
    }

    pub fn binary(&mut self) -> Taken<&'a [u8]> {
        let length = self.size()?;
        let short = Stop::Short(length.saturating_sub(self.rest.len()));
        self.rest.split_off(..length).ok_or(short)
    }

    pub fn array<const N: usize>(&mut self) -> Taken<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Stop::Short(1))?;
        self.rest = rest;
        Ok(*bytes)
    }

    pub fn skip(&mut self, tag: Tag) -> Taken<()> {
        let mut skipper = Skipper::default();
        skipper.enter(tag, self)?;
        skipper.resume(self)
    }

    fn tag(&self, number: u8) -> Taken<Tag> {
        let listed = TAGS
            .iter()
            .find(|(_, binary, short)| number == if self.compact { *short } else { *binary });
        (listed.map(|(tag, ..)| *tag)).ok_or(Stop::Malformed("a value has no known type"))
    }

    fn size(&mut self) -> Taken<usize> {
        let size = match self.compact {
            true => self.varint()?,
            false => u32::from_be_bytes(self.array()?).into(),
        };
        (i32::try_from(size).map(|size| size as usize))
            .map_err(|_| Stop::Malformed("a size is negative"))
    }

    fn varint(&mut self) -> Taken<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Stop::Malformed("a number has more than 64 bits"))
    }
}

/// Finds the end of a value. It can stop where the bytes do, and go on from there.
#[derive(Default)]
pub struct Skipper(Vec<Open>);

#[derive(Clone, Copy)]
enum Open {
    Struct { previous: i16 },
    Items { left: usize, tags: [Tag; 2] },
}

impl Skipper {
    /// Passes a scalar, or the start of anything else.
    pub fn enter(&mut self, tag: Tag, cursor: &mut Cursor) -> Taken<()> {
        let open = match tag {
            Tag::Struct => Open::Struct { previous: 0 },
            Tag::List | Tag::Set | Tag::Map => {
                let (size, tags) = cursor.collection(tag)?;
                let left = if tag == Tag::Map {
                    size.saturating_mul(2)
                } else {
                    size
                };
                Open::Items { left, tags }
            }
            Tag::Double => return cursor.double().map(drop),
            Tag::Binary => return cursor.binary().map(drop),
            Tag::Uuid => return cursor.array::<16>().map(drop),
            _ => return cursor.integer(tag).map(drop),
        };
        if self.0.len() >= MAX_DEPTH {
            return Err(Stop::Malformed("it is nested deeper than the limit of 64"));
        }
        self.0.push(open);
        Ok(())
    }

    /// When it stops short, the cursor is left before the part that is incomplete.
    pub fn resume(&mut self, cursor: &mut Cursor) -> Taken<()> {
        while let Some(&open) = self.0.last() {
            let (mut ahead, level) = (*cursor, self.0.len() - 1);
            let then = match open {
                Open::Items { left: 0, .. } => None,
                Open::Items {
                    left,
                    tags: [first, second],
                } => {
                    self.enter(first, &mut ahead)?;
                    Some(Open::Items {
                        left: left - 1,
                        tags: [second, first],
                    })
                }
                Open::Struct { previous } => match ahead.field(previous)? {
                    Some(FieldStart { id, tag, flag }) => {
                        if flag.is_none() {
                            self.enter(tag, &mut ahead)?;
                        }
                        Some(Open::Struct { previous: id })
                    }
                    None => None,
                },
            };
            match then.zip(self.0.get_mut(level)) {
                Some((then, open)) => *open = then,
                None => self.0.truncate(level),
            }
            *cursor = ahead;
        }
        Ok(())
    }
}
