fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../protocols/meter.proto");
    let descriptors = protox::compile(["meter.proto"], ["../protocols"])?;
    Ok(tonic_prost_build::compile_fds(descriptors)?)
}
