//! Splits a message into what its session takes and what may be shown of it.

use sessc_ir::json::{self, Secrets};
use sessc_ir::session::{Arrival, Fault};
use sessc_ir::types::Field;
use sessc_ir::value::Value;

use super::{Echoes, Engine};
use crate::TraceId;
use crate::sessions::Sighting;

/// A message on its way to the table, with what its trace line and its record may show.
pub(super) struct Prepared {
    /// For the trace, even if a lenient wire excuses it: an edited protocol may not.
    pub fault: Option<Fault>,
    /// The fields that could not be read.
    pub faulty: Vec<String>,
    pub arrival: Arrival,
    pub shown: Option<serde_json::Value>,
    pub trace_id: Option<TraceId>,
}

impl Engine {
    /// None if this proxy shows no values.
    fn shown_fields(&self, sighting: &Sighting) -> Option<&[Field]> {
        let message = self.edition().ir.monitor.message(sighting.message)?;
        (self.0.traces || self.0.record_values).then_some(&message.fields[..])
    }

    pub(super) fn echoes_of(&self, request: &Sighting) -> Echoes {
        Echoes::of(
            &request.payload,
            self.shown_fields(request).unwrap_or_default(),
        )
    }

    pub(super) fn prepare(&self, sighting: Sighting, echoes: &Echoes) -> Prepared {
        let fields = self.shown_fields(&sighting);
        let shown = fields.map(|fields| {
            let payload = echoes.withhold(&sighting.payload);
            json::write_fields(&payload, fields, Secrets::Withhold)
        });
        let fault = sighting.fault.clone();
        let faulty = (fields.unwrap_or_default().iter().zip(&sighting.payload))
            .filter(|(_, value)| fault.is_some() && matches!(value, Value::Unknown))
            .map(|(field, _)| field.name.clone())
            .collect();
        let arrival = Arrival {
            sender: self.sender_of(&sighting).and_then(Result::ok),
            message: sighting.message,
            payload: sighting.payload,
            fault: sighting.fault,
            mode: self.mode(sighting.message),
            ..Arrival::default()
        };
        let digester = &self.0.digester;
        let retry_key = sighting.retry_key.map(|key| digester.of_bytes(&key));
        let arrival = (self.edition().intake).admit(arrival, retry_key, |v| digester.of_values(v));
        Prepared {
            fault,
            faulty,
            arrival,
            shown,
            trace_id: sighting.trace_id,
        }
    }
}
