"""Data sets, peers, clocks and tables that several benchmarks use."""
