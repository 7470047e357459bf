"""What the benchmarks share: proxies, clients, a synthetic master and ways to measure."""
