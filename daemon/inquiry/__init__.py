"""Answering questions about runs, in a process of its own."""
