"""Rebuilds a consistent run from whatever is intact in a damaged one."""
