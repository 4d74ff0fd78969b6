"""The config schema, its loader, and the values derived from a config."""
