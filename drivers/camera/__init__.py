"""The GenICam driver, and which of a camera's frames can be believed."""
