"""Builds the interface packages that the `ros` extra lacks, from their definition files."""
