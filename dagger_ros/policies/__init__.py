"""Policy architectures, chunk execution and checkpoints."""
