"""The papers' studies: `python -m pipelines.studies STUDY --data FOLDER`. See docs/studies.md."""
