"""What several learners share: the optimiser, minibatches and the training brain."""
