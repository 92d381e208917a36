"""A file's bytes or a frame to a typed table."""
