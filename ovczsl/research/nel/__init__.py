"""The Neighborhood Expansion Loss, and the neighbours that it needs."""
