"""Photos and words to vectors, and the caches of both."""
