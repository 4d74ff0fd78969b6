"""Output for the user: progress in the terminal, the HTML report and the theory page."""
