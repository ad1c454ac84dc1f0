"""What the benchmarks of the whole stack share."""
