"""The stored vectors of many photos: keeping them up to date, and searching them."""
