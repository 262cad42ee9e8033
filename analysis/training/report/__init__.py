"""A validation as JSON, and as a page."""
