"""Testing classifiers on what they have not seen, and the statistics of how they did."""
