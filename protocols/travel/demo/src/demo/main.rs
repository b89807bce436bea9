//! Compiles the travel protocol, puts its proxies between a customer and two services, and shows
//! what they make of good and bad bookings.

mod proxies;
mod scenes;

use std::process::ExitCode;

use tokio::signal::ctrl_c;
use travel_demo::Services;
use travel_demo::customer::Customer;

use crate::proxies::Project;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // Dropping the demo stops its proxies and removes its folder.
    let outcome = tokio::select! {
        outcome = demo() => outcome,
        _ = ctrl_c() => Err("interrupted".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("error: {cause}");
            ExitCode::FAILURE
        }
    }
}

async fn demo() -> Result {
    let project = Project::build().await?;
    let services = Services::start()?;
    let (agent, provider) = (services.agent.to_string(), services.provider.to_string());

    let agents = project.start("agent", &[("Agent", &agent)]).await?;
    let providers = project
        .start("provider", &[("Provider", &provider)])
        .await?;
    let onward = [
        ("Agent", agents.address("Agent")?),
        ("Provider", providers.address("Provider")?),
    ];
    let mut customers = project.start("customer", &onward).await?;
    let (to_agent, to_provider) = (customers.address("Agent")?, customers.address("Provider")?);
    println!();
    println!("customer ── customer-proxy ─┬─ agent-proxy ───── agent     {agent}");
    println!("                            └─ provider-proxy ── provider  {provider}");

    let customer = Customer::connect(to_agent, to_provider).await?;
    scenes::play(&customer, &mut customers, &services).await
}
