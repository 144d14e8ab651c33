"""Every stored format, with its version. Older versions are migrated here as they are read."""
