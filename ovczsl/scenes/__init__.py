"""Finding the things in a photo, and giving each its own attributes."""
