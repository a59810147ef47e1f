"""PPO, and POCA, which is PPO for groups."""
