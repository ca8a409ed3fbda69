"""The papers' studies: `python -m pipelines.studies STUDY --data FOLDER`. See docs/benchmarks.md."""
