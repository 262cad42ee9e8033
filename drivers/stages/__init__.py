"""Serial stage controllers."""
