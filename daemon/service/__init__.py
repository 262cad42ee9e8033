"""The long-running daemon: its queue, its schedule and its requests."""
