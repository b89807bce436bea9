//! Checks a wire that came from outside the compiler.

use super::{Binding, Endpoint, Exchange, Format, Mapping, RefusalBody, Template, Wire};
use crate::expr::Expr;
use crate::monitor::{Message, Monitor};

impl Wire {
    pub(crate) fn validate(&self, monitor: &Monitor) -> Result<(), String> {
        let exchanges = (self.exchanges.iter()).try_for_each(|e| self.check_exchange(e, monitor));
        (exchanges.and_then(|()| check_format(&self.format)))
            .map_err(|cause| format!("in the wire `{}`, {cause}", self.name))
    }

    fn check_exchange(&self, exchange: &Exchange, monitor: &Monitor) -> Result<(), String> {
        let fits = match exchange.endpoint {
            Endpoint::Grpc { .. } => matches!(self.format, Format::Grpc),
            Endpoint::Http { .. } => matches!(self.format, Format::Http(_)),
            Endpoint::Thrift(_) => matches!(self.format, Format::Thrift(_)),
            Endpoint::Greeting | Endpoint::Command(_) | Endpoint::CommandBody(_) => {
                matches!(self.format, Format::Lines(_))
            }
        };
        if !fits {
            return Err("a call is of another format".into());
        }
        if exchange.callee.index() >= monitor.roles.len() {
            return Err(format!("there is no role {}", exchange.callee.0));
        }
        if let Some(request) = &exchange.request {
            check_binding(request, monitor, |message| message.to == exchange.callee)?;
        }
        for reply in &exchange.replies {
            if let Some(binding) = reply.binding() {
                check_binding(binding, monitor, |message| message.from == exchange.callee)?;
            }
            reply.mappings().try_for_each(check_mapping)?;
        }
        exchange.request_mappings().try_for_each(check_mapping)
    }
}

fn check_binding(
    binding: &Binding,
    monitor: &Monitor,
    goes_the_right_way: impl Fn(&Message) -> bool,
) -> Result<(), String> {
    let Some(message) = monitor.message(binding.message) else {
        return Err(format!("there is no message {}", binding.message.0));
    };
    if !goes_the_right_way(message) {
        return Err(format!("`{}` goes the wrong way", message.label));
    }
    if binding.payload.len() != message.fields.len() {
        return Err(format!("`{}` lacks a mapping per field", message.label));
    }
    let mut writes = binding.writing.iter().flat_map(|writing| &writing.writes);
    writes.try_for_each(|write| check_expression(&write.value, message.fields.len() + 2))
}

fn check_format(format: &Format) -> Result<(), String> {
    match format {
        Format::Grpc | Format::Thrift(_) => Ok(()),
        Format::Http(http) if !(400..600).contains(&http.refusal_status) => {
            Err("a refusal's status is not an error".into())
        }
        Format::Http(http) => match &http.refusal_body {
            RefusalBody::Text(mapping) => check_mapping(mapping),
            RefusalBody::Json(content) | RefusalBody::Xml { content, .. } => {
                check_template(content)
            }
        },
        Format::Lines(lines) => (lines.continued.iter().chain([&lines.refusal, &lines.busy]))
            .try_for_each(check_mapping),
    }
}

fn check_template(template: &Template) -> Result<(), String> {
    match template {
        Template::Value(mapping) => check_mapping(mapping),
        Template::List(items) => items.iter().try_for_each(check_template),
        Template::Fields(fields) => fields.iter().try_for_each(|(_, t)| check_template(t)),
    }
}

fn check_mapping(mapping: &Mapping) -> Result<(), String> {
    check_expression(&mapping.value, mapping.inputs.len())
}

fn check_expression(value: &Expr, inputs: usize) -> Result<(), String> {
    let mut outcome = Ok(());
    value.walk(&mut |part| match part {
        Expr::Input(index) if *index as usize >= inputs => {
            outcome = Err(format!("a mapping reads the missing input {index}"));
        }
        Expr::Slot(_) | Expr::Now => outcome = Err("a mapping reads the session".into()),
        _ => {}
    });
    outcome
}
