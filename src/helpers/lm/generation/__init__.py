"""Decoding methods, sampling and beam search."""
