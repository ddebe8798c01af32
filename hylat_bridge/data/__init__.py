"""Training examples, and the sources they are built from."""
