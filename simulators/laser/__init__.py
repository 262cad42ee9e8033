"""A stand-in for the MIRcat laser and its SDK."""
