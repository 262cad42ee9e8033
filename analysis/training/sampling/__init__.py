"""Drawing the examples that stand for labelled data, and splitting them into folds."""
