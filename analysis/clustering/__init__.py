"""Clustering weighted points: a sample's pixels, or the live map's codes."""
