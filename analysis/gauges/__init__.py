"""Measures of the instrument's health: purge, light, cleanness, focus and place."""
