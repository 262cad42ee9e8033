"""Stored results as the maps that a daemon publishes."""
