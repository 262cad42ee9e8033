"""The daemon's sockets: maps out, questions and commands in."""
