"""Each method as a scikit-learn estimator, on spectra × bands arrays."""
