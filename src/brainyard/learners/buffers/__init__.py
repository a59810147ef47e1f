"""Where learners keep their experience."""
