"""SAC and DQN."""
