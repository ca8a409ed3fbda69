"""The commands behind docs/benchmarks.md. Run `python -m benchmarks` in a clone to list them."""
