//! Lines for the operator, on standard error.

/// Never pass it anything that a peer sent. Unlike `eprintln!`, it survives a closed stream.
macro_rules! log {
    ($($text:tt)*) => {{
        let line = format!("sessc: {}\n", format_args!($($text)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}
