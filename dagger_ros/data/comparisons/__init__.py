"""Blind comparisons of models, and tallies of deployments. This needs no PyArrow."""
