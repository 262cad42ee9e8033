"""From an area or an array's cores to fields, their order and their time."""
