"""Unattended scans: a plan, and the job that follows it and looks after itself."""
