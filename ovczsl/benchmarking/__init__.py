"""Comparing methods: from a data set to the table of a paper."""
