"""Many images with one model between them, in one process or on an executor's workers."""
