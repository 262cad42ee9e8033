"""Filing the cores of finished images under their sheet."""
