"""Base policies: the frozen policies that a corrector corrects, and their execution."""
