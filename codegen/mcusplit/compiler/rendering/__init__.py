"""Fills in templates/, and keeps users' text from acting as code."""
