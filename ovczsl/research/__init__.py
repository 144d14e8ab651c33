"""The methods that train by epochs, in torch: their backbones, loop and NEL."""
