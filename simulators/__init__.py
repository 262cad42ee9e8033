"""Virtual slides with known truth, and stand-ins for instruments and vendors' programs."""
