"""Rewards that a learner makes for itself: curiosity, RND and GAIL."""
