"""The run directory and its dataset."""
