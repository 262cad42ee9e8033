"""Using a trained classifier, and the PLS that training and the estimators share."""
