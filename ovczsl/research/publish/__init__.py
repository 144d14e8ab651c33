"""From trained weights to a calibrated model folder."""
