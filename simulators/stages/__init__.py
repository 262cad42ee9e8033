"""Stand-ins that speak the stage controllers' protocols."""
