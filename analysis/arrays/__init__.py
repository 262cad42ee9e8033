"""Tissue microarrays: whose each core is, and its own part of the results."""
