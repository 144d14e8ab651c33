"""From an image vector to ranked pairs. `choice.scorer_for` picks the scorer of a folder."""
