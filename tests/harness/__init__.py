"""What the end-to-end tests and the benchmarks share: sessc, proxies and servers on loopback."""
