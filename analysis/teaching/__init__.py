"""What a person teaches in the viewer, kept so that `kayser train` can take it."""
