"""One training loop under `pmap`, and the methods that run on it."""
