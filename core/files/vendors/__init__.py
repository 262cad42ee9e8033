"""A reader for each vendor's format. Each says only where the values lie."""
