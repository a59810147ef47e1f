"""Starting a run from the weights of another, whose agent may have had fewer inputs and actions."""
