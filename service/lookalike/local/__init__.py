"""`Model` and `Peers`, which work in the caller's process."""
