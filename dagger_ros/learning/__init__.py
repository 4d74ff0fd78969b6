"""The trainer, optimisers, losses and risk estimates."""
