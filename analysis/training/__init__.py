"""Training and validating classifiers. Nothing that runs during a scan imports this package."""
