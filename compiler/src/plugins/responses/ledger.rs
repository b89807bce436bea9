//! The triggers that a proxy has seen no response to, as a list in a slot.

use sessc_ir::expr::{Expr, Fold, Function, Operator, Relation};
use sessc_ir::monitor::{Slot, SlotId, SlotKind};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;

use super::catalogue::MessageId;
use super::condition::Read;
use super::promise::Promise;
use crate::plugin::Lowering;

/// The most triggers of one property that can be open at once, in a session or a run.
const MOST_OPEN: u32 = 1000;

pub struct Ledger {
    /// Oldest first. Each is a record of its time, and then of the fields in `kept`.
    pub open: SlotId,
    /// When the latest trigger came, and so restarted the property's clock.
    pub latest: SlotId,
    kept: Vec<Read>,
}

pub fn is_empty(list: Expr) -> Expr {
    let size = Expr::Call(Function::Size, vec![list]);
    Expr::Compare(
        Relation::Equal,
        size.into(),
        Expr::Const(Value::Int(0)).into(),
    )
}

fn arithmetic(operator: Operator, a: Expr, b: Expr) -> Expr {
    Expr::Arithmetic(operator, a.into(), b.into())
}

impl Ledger {
    pub fn new(promise: &Promise, key: &str, lowering: &mut Lowering) -> Ledger {
        let mut kept: Vec<Read> = Vec::new();
        for read in promise.conditions().flat_map(|it| &it.reads) {
            if read.is_old && !kept.contains(read) {
                kept.push(read.clone());
            }
        }
        let columns = kept.iter().map(|read| (read.name.clone(), read.ty.clone()));
        let columns = [("the time".to_owned(), Type::Timestamp)]
            .into_iter()
            .chain(columns);
        let trigger = Type::Record(RecordType {
            name: promise.syntax.trigger.label.text.clone(),
            fields: columns
                .map(|(name, ty)| Field {
                    name,
                    ty,
                    secret: false,
                })
                .collect(),
        });
        let mut slot = |what: &str, ty: Type, limit| {
            lowering.slot(&format!("{what} of {key}"), || Slot {
                name: format!("{what} of {}", promise.syntax.name),
                shared: false,
                kind: SlotKind::Value {
                    initial: Value::zero(&ty),
                    ty,
                    limit,
                },
            })
        };
        Ledger {
            open: slot("open triggers", Type::List(trigger.into()), Some(MOST_OPEN)),
            latest: slot("latest trigger", Type::Timestamp, None),
            kept,
        }
    }

    /// What the clock may show before the oldest trigger is `limit` old. With none open it is
    /// unknown, so that the bound is skipped.
    pub fn time_left(&self, limit: &Expr) -> Expr {
        let oldest = Expr::Index(
            Expr::Slot(self.open).into(),
            Expr::Const(Value::Int(0)).into(),
        );
        let lead = arithmetic(
            Operator::Subtract,
            Expr::Slot(self.latest),
            Expr::Field(oldest.into(), 0),
        );
        let left = arithmetic(Operator::Subtract, limit.clone(), lead);
        Expr::If(
            is_empty(Expr::Slot(self.open)).into(),
            Expr::Const(Value::Unknown).into(),
            left.into(),
        )
    }

    /// The list after a message: without the triggers that it answers, and then with itself.
    pub fn after(&self, promise: &Promise, message: MessageId, fields: &[Field]) -> Expr {
        let mut value = |read: &Read, depth| match self.kept.iter().position(|kept| kept == read) {
            Some(index) => Expr::Field(Expr::Item(depth).into(), index as u32 + 1),
            None => read.field_in(fields),
        };
        let conditions = promise
            .responses_of(message)
            .map(|it| Some(it.condition.as_ref()?.bind_nested(&mut value)));
        let open = match conditions.collect::<Option<Vec<_>>>() {
            None => Expr::List(Vec::new()),
            Some(all) if all.is_empty() => Expr::Slot(self.open),
            Some(all) => Expr::Each(
                Fold::Filter,
                Expr::Slot(self.open).into(),
                Expr::Not(Expr::Or(all).into()).into(),
            ),
        };
        if !promise.trigger.messages.contains_key(&message) {
            return open;
        }
        let mut counts = Vec::from_iter(
            promise
                .trigger
                .condition
                .iter()
                .map(|it| it.bind(|read| read.field_in(fields))),
        );
        // If no response reads the trigger, whatever answers the oldest answers them all.
        counts.extend(self.kept.is_empty().then(|| is_empty(open.clone())));
        let entry = [Expr::Now]
            .into_iter()
            .chain(self.kept.iter().map(|read| read.field_in(fields)));
        let longer = arithmetic(
            Operator::Add,
            open.clone(),
            Expr::List(vec![Expr::Record(entry.collect())]),
        );
        Expr::If(Expr::And(counts).into(), longer.into(), open.into())
    }
}
