"""Vendors' files, run folders and exports. Signals stay as they were measured."""
