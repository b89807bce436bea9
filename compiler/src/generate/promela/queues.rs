//! The statements that put a message into a queue and take one out.

use super::expression::can_fail;
use super::model::{Names, Queue};
use super::values::{Values, inputs};
use crate::verify::{Delivery, System};

/// One way to take a message.
pub struct Taking {
    /// That it is there. A channel needs no such test where nothing else is tested.
    pub test: String,
    pub is_self_testing: bool,
    /// Its columns, before it is taken.
    pub cells: Vec<String>,
    /// They leave its columns in [`column`].
    pub statements: Vec<String>,
}

/// The variable that holds a column of the message that has just been taken.
pub fn column(number: usize) -> String {
    format!("field{number}")
}

pub fn declare(
    system: &System,
    values: &Values,
    bound: usize,
    are_all_polled: bool,
    names: &mut Names,
) -> Vec<Queue> {
    let queues = system.queues.iter().enumerate().map(|(number, queue)| {
        let carried = values.carried.range((number, 0)..=(number, u32::MAX));
        let width = carried.map(|(_, fields)| fields.len()).max().unwrap_or(0);
        let receiver = &system.roles[queue.to];
        let receives = receiver.edges().filter(|edge| edge.queue == Some(number));
        let tested = Vec::from_iter(receives.flat_map(|edge| {
            let assigned = values
                .assignments(queue.to, edge)
                .into_iter()
                .map(|it| &it.value);
            values
                .guards(queue.to, edge)
                .into_iter()
                .chain(assigned.filter(|it| can_fail(it)))
        }));
        let is_picky = tested.iter().any(|expr| !inputs(expr).is_empty());
        let is_polled = are_all_polled
            || queue.capacity.is_some()
            || !tested.is_empty()
            || receiver.has_regions();
        let ends = [queue.from, queue.to].map(|role| system.roles[role].name.as_str());
        let is_channel = !is_picky && (system.delivery == Delivery::Ordered || width == 0);
        Queue {
            // Its own prefix keeps the names that are built on it apart from all others.
            name: names.make(
                &if is_channel {
                    "queue".to_owned()
                } else {
                    format!("queue{number}")
                },
                &ends,
            ),
            // There is room for the one message more that breaks a claimed capacity.
            size: bound.max(queue.capacity.map_or(0, |(most, _)| most + 1)),
            columns: (0..width).collect(),
            is_channel,
            is_exclusive: is_channel && !is_polled && system.delivery == Delivery::Ordered,
        }
    });
    queues.collect()
}

impl Queue {
    pub fn length(&self) -> String {
        match self.is_channel {
            true => format!("len({})", self.name),
            false => format!("{}_length", self.name),
        }
    }

    pub fn has_room(&self) -> String {
        match self.is_channel {
            true => format!("nfull({})", self.name),
            false => format!("({} < {})", self.length(), self.size),
        }
    }

    pub fn is_full(&self) -> String {
        format!("({} == {})", self.length(), self.size)
    }

    pub fn putting(&self, label: &str, values: Vec<String>, delivery: Delivery) -> String {
        let padding = std::iter::repeat("0".to_owned());
        let columns = values.into_iter().chain(padding).take(self.columns.len());
        let (name, all) = (
            &self.name,
            Vec::from_iter([label.to_owned()].into_iter().chain(columns)).join(", "),
        );
        match (self.is_channel, delivery) {
            (false, _) => format!("{name}_put({all})"),
            (true, Delivery::Ordered) => format!("{name} ! {all}"),
            // Sorted, so that the order of sending makes no new states.
            (true, Delivery::Unordered) => format!("{name} !! {all}"),
        }
    }

    pub fn takings(&self, label: &str, delivery: Delivery) -> Vec<Taking> {
        let (name, is_ordered) = (&self.name, delivery == Delivery::Ordered);
        if self.is_channel {
            let columns = self.columns.iter().map(|number| column(*number));
            let pattern = Vec::from_iter([label.to_owned()].into_iter().chain(columns)).join(", ");
            let operator = if is_ordered { "?" } else { "??" };
            return vec![Taking {
                test: format!("({name} {operator} [{pattern}])"),
                is_self_testing: true,
                cells: Vec::new(),
                statements: vec![format!("{name} {operator} {pattern}")],
            }];
        }
        let takings = (0..if is_ordered { 1 } else { self.size }).map(|position| {
            let cells = Vec::from_iter(
                self.columns
                    .iter()
                    .map(|number| format!("{name}_{number}[{position}]")),
            );
            let copies = cells
                .iter()
                .enumerate()
                .map(|(number, cell)| format!("{} = {cell}", column(number)));
            Taking {
                test: format!("({name}_label[{position}] == {label})"),
                is_self_testing: false,
                statements: copies.chain([format!("{name}_drop({position})")]).collect(),
                cells,
            }
        });
        takings.collect()
    }
}
