fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=tally.proto");
    let descriptors = protox::compile(["travel.proto", "tally.proto"], ["."])?;
    Ok(tonic_prost_build::compile_fds(descriptors)?)
}
