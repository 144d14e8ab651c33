"""The one image decoder, and the one loop that turns many sources into batches."""
