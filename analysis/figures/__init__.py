"""Pictures of results, each with its table."""
