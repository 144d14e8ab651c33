"""Labelled photos: the layouts they come in, their checks and their splits."""
