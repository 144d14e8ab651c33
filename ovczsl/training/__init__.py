"""From labelled photos to a model folder."""
