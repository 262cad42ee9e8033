"""FTIRs with a single detector."""
