"""Built-in scenes, which are also the examples of the batch form."""

TASKS = {
    "balance": "brainyard.tasks.balance:Balance",
    "gridworld": "brainyard.tasks.gridworld:Gridworld",
    "forager": "brainyard.tasks.forager:Forager",
    "hallway": "brainyard.tasks.hallway:Hallway",
    "soccer": "brainyard.tasks.soccer:Soccer",
    "push": "brainyard.tasks.push:Push",
}
