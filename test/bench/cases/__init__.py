"""The random calls of the sweep: a module for each plugin."""
