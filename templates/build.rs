fn main() {
    // Cargo would notice an edit to an embedded file, and miss a new one.
    println!("cargo::rerun-if-changed=adapters");
}
