"""Running one graph, or one vector search, on one device."""
