mod changes;
mod random;
mod ready;
mod soundness;
mod support;
