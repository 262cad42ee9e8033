"""Run folders: tiles, records and the journal."""
