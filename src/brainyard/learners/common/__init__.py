"""What several learners share: the optimiser, minibatches, the training brain and stored state."""
