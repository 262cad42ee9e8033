"""Following the folder that a vendor's program writes to."""
