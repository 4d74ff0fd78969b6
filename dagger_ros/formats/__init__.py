"""Imports and exports of other dataset formats."""
