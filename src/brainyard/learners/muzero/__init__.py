"""MuZero, and AlphaZero, which is MuZero with the real rules."""
