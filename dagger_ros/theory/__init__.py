"""The theory of DAgger: online learning, exact MDPs and the performance bound."""
