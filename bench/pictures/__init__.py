"""The files in docs/pictures."""
