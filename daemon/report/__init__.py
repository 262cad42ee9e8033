"""The morning report on a run."""
