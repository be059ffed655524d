"""Interactive figures. Each owns its models and random state, since callbacks can run while a cell does."""
