use clap::Args;
use sessc_proxy_runtime::broker::{BrokerOptions, serve};

use crate::Failure;

#[derive(Args)]
pub struct Broker {
    #[command(flatten)]
    options: BrokerOptions,
}

impl Broker {
    pub fn run(self) -> Result<(), Failure> {
        Ok(serve(self.options)?)
    }
}
