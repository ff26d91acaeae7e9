"""One module for each suite of benchmarks."""
