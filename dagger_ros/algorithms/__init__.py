"""Beta schedules, label sampling and DART noise."""
