"""Each metric's canonical form, and the fast screens that bound it."""
