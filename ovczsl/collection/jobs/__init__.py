"""Listing many photos, and doing one job on each: in this process, or on Ray."""
