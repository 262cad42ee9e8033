"""Finding a tissue microarray's cores, and numbering them by place."""
