//! Stands in for the connection where the feature `redis` is off.

use super::{Rows, SharedLocation, Trouble};
use crate::StartError;

pub struct Script;

pub enum Valkey {}

impl Script {
    pub fn new(_: &'static str) -> Script {
        Script
    }
}

impl Valkey {
    pub fn new(_: &SharedLocation) -> Result<Valkey, String> {
        Err(StartError::missing_feature("a shared --state", "redis").to_string())
    }

    pub fn address(&self) -> String {
        match *self {}
    }

    pub fn prefix(&self) -> &str {
        match *self {}
    }

    pub async fn connect(&self) {}

    pub async fn stay_connected(&self) {}

    pub async fn run(&self, _: &Script, _: &[String], _: &[&[u8]]) -> Result<Rows, Trouble> {
        match *self {}
    }
}
