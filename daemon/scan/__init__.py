"""Taking an instrument through a plan."""
