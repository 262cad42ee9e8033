"""What every kernel stands on: compiling, threads, and blocks that fit a core's cache."""
