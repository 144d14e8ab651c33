"""Labelling a whole collection, on one machine or on Ray."""
