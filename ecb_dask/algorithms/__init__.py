"""The methods, each written to read like its paper."""
