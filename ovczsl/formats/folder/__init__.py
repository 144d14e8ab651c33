"""Model folders: their manifest, reading and writing them, and finding one by name."""
