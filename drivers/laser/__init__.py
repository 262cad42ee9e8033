"""The laser's driver, and what keeps it safe."""
