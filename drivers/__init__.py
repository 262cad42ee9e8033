"""Where tiles come from: instruments, and folders that a vendor's program writes."""
