//! Leaves out of a protobuf or Thrift read the fields that the mapping never looks at.
//!
//! `body.success.exists(op, op.request_put.lease != 0)` needs one field of each item, although an
//! item's type has hundreds.

use sessc_ir::expr::{Expr, Fold, Function};
use sessc_ir::types::Type;
use sessc_ir::wire::{Input, Read, Shape, Source};

/// An input's position, and then those of fields inside it. A list stands for each of its items.
type Place = Vec<u32>;

#[derive(Default)]
struct Uses {
    /// Needed with all that they hold.
    whole: Vec<Place>,
    /// Needed at least for the number of their items.
    counted: Vec<Place>,
    /// The items of the enclosing comprehensions, innermost last.
    items: Vec<Option<Place>>,
}

pub fn unused_fields(inputs: &mut [Input], value: &Expr) {
    let mut uses = Uses::default();
    uses.use_whole(value);
    for (index, input) in inputs.iter_mut().enumerate() {
        let place = &mut vec![index as u32];
        match &mut input.source {
            Source::Protobuf(read) => uses.prune(&mut read.shape, place),
            Source::Thrift(read) => uses.prune(&mut read.shape, place),
            _ => {}
        }
    }
}

impl Uses {
    fn use_whole(&mut self, expr: &Expr) {
        let place = self.place(expr);
        self.whole.extend(place);
    }

    fn count(&mut self, expr: &Expr) -> Option<Place> {
        let place = self.place(expr);
        self.counted.extend(place.clone());
        place
    }

    /// The part of an input that `expr` is. If it is none, this notes what it is computed from.
    fn place(&mut self, expr: &Expr) -> Option<Place> {
        match expr {
            Expr::Input(index) => Some(vec![*index]),
            Expr::Item(depth) => self.items.iter().rev().nth(*depth as usize)?.clone(),
            Expr::Field(record, index) => Some([self.place(record)?, vec![*index]].concat()),
            Expr::Index(collection, key) => {
                self.use_whole(key);
                self.count(collection)
            }
            Expr::Each(fold, range, body) => {
                let range = self.count(range);
                self.items.push(range);
                self.use_whole(body);
                self.items.pop()?.filter(|_| *fold == Fold::Filter)
            }
            Expr::Call(Function::Size, operands) => {
                operands.iter().for_each(|operand| _ = self.count(operand));
                None
            }
            _ => {
                expr.each_operand(|operand| self.use_whole(operand));
                None
            }
        }
    }

    fn prune<Step>(&self, shape: &mut Shape<Step>, place: &mut Place) {
        match shape {
            _ if self.whole.contains(place) => {}
            Shape::List(item) | Shape::Map(_, item) => self.prune(item, place),
            Shape::Record(reads) => {
                let mut kept = 0;
                for (index, read) in reads.iter_mut().enumerate() {
                    place.push(index as u32);
                    if (self.whole.iter().chain(&self.counted)).any(|p| p.starts_with(place)) {
                        self.prune(&mut read.shape, place);
                        kept = index + 1;
                    } else {
                        *read = unread();
                    }
                    place.pop();
                }
                reads.truncate(kept);
            }
            _ => {}
        }
    }
}

/// Keeps a field's position in its record, and reads nothing.
fn unread<Step>() -> Read<Step> {
    Read {
        path: Vec::new(),
        shape: Shape::Scalar(Type::Opaque(String::new())),
    }
}
