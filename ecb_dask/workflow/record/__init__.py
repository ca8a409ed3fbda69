"""The record of a run's labels, classes and audits. Every command and the page go through it."""
