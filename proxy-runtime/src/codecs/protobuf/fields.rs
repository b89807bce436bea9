//! Splits a protobuf message into its fields, with no descriptor and no copy.

use crate::sessions::Fault;

/// What the protobuf libraries allow by default.
const MAX_GROUP_DEPTH: usize = 100;

#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Varint(u64),
    Fixed64(u64),
    Delimited(&'a [u8]),
    Group(&'a [u8]),
    Fixed32(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WireType {
    Varint,
    Fixed64,
    Delimited,
    Group,
    Fixed32,
}

#[derive(Debug)]
pub struct Malformed(&'static str);

const CUT_SHORT: Malformed = Malformed("it ends inside a field");
const STRAY_END: Malformed = Malformed("a group ends that did not start");

impl From<Malformed> for Fault {
    fn from(Malformed(cause): Malformed) -> Fault {
        Fault::Unreadable(format!("the message is not protobuf: {cause}"))
    }
}

impl Raw<'_> {
    pub fn wire_type(self) -> WireType {
        match self {
            Raw::Varint(_) => WireType::Varint,
            Raw::Fixed64(_) => WireType::Fixed64,
            Raw::Delimited(_) => WireType::Delimited,
            Raw::Group(_) => WireType::Group,
            Raw::Fixed32(_) => WireType::Fixed32,
        }
    }
}

pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn next_field(&mut self) -> Result<Option<(u32, Raw<'a>)>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (number, wire_type) = self.tag()?;
        let raw = match wire_type.ok_or(STRAY_END)? {
            WireType::Group => Raw::Group(self.group(number, 1)?),
            flat => self.flat(flat)?,
        };
        Ok(Some((number, raw)))
    }

    /// The next item of a packed list.
    pub fn next_packed(&mut self, wire_type: WireType) -> Result<Option<Raw<'a>>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        self.flat(wire_type).map(Some)
    }

    /// A field's number and wire type. The end of a group has no wire type.
    #[inline]
    fn tag(&mut self) -> Result<(u32, Option<WireType>), Malformed> {
        let tag = u32::try_from(self.varint()?).ok().filter(|tag| *tag >= 8);
        let tag = tag.ok_or(Malformed("a field's number is out of range"))?;
        let wire_type = match tag & 7 {
            0 => Some(WireType::Varint),
            1 => Some(WireType::Fixed64),
            2 => Some(WireType::Delimited),
            3 => Some(WireType::Group),
            4 => None,
            5 => Some(WireType::Fixed32),
            _ => return Err(Malformed("a field has no known wire type")),
        };
        Ok((tag >> 3, wire_type))
    }

    #[inline]
    fn flat(&mut self, wire_type: WireType) -> Result<Raw<'a>, Malformed> {
        Ok(match wire_type {
            WireType::Varint => Raw::Varint(self.varint()?),
            WireType::Fixed64 => Raw::Fixed64(u64::from_le_bytes(self.array()?)),
            WireType::Fixed32 => Raw::Fixed32(u32::from_le_bytes(self.array()?)),
            WireType::Delimited | WireType::Group => {
                let length = usize::try_from(self.varint()?).map_err(|_| CUT_SHORT)?;
                Raw::Delimited(self.0.split_off(..length).ok_or(CUT_SHORT)?)
            }
        })
    }

    /// What lies between a group's start, which was just read, and its end.
    fn group(&mut self, number: u32, depth: usize) -> Result<&'a [u8], Malformed> {
        if depth > MAX_GROUP_DEPTH {
            return Err(Malformed("groups are nested more than 100 deep"));
        }
        let start = self.0;
        loop {
            let length = start.len() - self.0.len();
            match self.tag()? {
                (ended, None) if ended == number => return start.get(..length).ok_or(CUT_SHORT),
                (_, None) => return Err(STRAY_END),
                (inner, Some(WireType::Group)) => _ = self.group(inner, depth + 1)?,
                (_, Some(flat)) => _ = self.flat(flat)?,
            }
        }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(CUT_SHORT)?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed("a number has more than 64 bits"))
    }
}
