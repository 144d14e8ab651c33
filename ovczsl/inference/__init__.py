"""From a model folder, a photo and words to ranked pairs. Nothing here imports torch."""
