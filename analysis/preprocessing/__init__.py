"""A recipe's steps, the stages that they compile to, and their mathematics."""
