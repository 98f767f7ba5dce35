"""Measures the figures of docs/results.md and docs/speed.md, and takes the pictures of the manual."""
