"""Words, the pairs that they make, and the files that hold them."""
