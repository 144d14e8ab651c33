"""The frozen image and text encoders under a method, and their cached features."""
