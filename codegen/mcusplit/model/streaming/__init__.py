"""Models that run on a signal as it comes: front ends before them, and windows that slide."""
