"""From committed tiles to maps, in an analysis process."""
