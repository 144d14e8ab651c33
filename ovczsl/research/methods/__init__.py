"""A new method is one module here, with a subclass of `Method`, and one entry in `ovczsl.training.registry`."""
