"""The field's benchmark protocol, from scores to metrics and reports. It needs only NumPy."""
