"""The trainer, and the miniatures that the book trains."""
