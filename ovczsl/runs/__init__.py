"""What the runs of all methods share: their settings, their photos, the folder they write and their summary."""
