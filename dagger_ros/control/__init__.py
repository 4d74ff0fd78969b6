"""The control path: ticks, safety state, command filtering and shared control."""
