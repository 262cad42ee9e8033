"""The web viewer: an ordinary subscriber, with a gateway to browsers on the same machine."""
