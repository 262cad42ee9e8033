"""What daemons and subscribers say to each other, and how they find and trust each other."""
