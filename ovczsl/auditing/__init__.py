"""Finding labels that are likely wrong, and near-duplicate photos."""
