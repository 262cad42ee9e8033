"""What an analysis found, in memory and on disk."""
