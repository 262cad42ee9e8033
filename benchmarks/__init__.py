"""Kayser's speed beside its peers, measured in one run. Start it with ``make bench``."""
