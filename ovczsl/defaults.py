"""Defaults that the command line shows in its help, kept apart from the heavy imports."""

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
DEFAULT_DETECTOR = "google/owlvit-base-patch32"
DEFAULT_METHOD = "adapter"
# Below a half, because a calibrated score balances misses and false finds best at about half of its F1.
DEFAULT_MIN_SCORE = 0.35
DEFAULT_HITS = 10
DEFAULT_SHARE_RIGHT = 0.95
