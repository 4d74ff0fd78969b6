"""PyBullet tasks, and the adapter for any Gymnasium environment."""
