extends Node3D
## Two runners race to a gem. The first to touch it wins the round.

@onready var gem: Node3D = $Gem
@onready var runners: Array[Node3D] = [$Blue, $Red]


func _physics_process(_delta: float) -> void:
	var distances := runners.map(func(runner: Node3D) -> float: return runner.position.distance_to(gem.position))
	if distances.min() < 1.0:
		for side in 2:
			var agent: BrainyardAgent = runners[side].get_node("Agent")
			agent.add_reward(signf(distances[1 - side] - distances[side]))
			agent.end_episode()


func begin_round() -> void:
	var way := Vector3.RIGHT.rotated(Vector3.UP, randf() * TAU)
	gem.position = randf_range(2.0, 4.0) * way
	for side in 2:
		runners[side].position = 3.5 * way.rotated(Vector3.UP, (2 * side - 1) * randf_range(1.4, 2.6))
		runners[side].rotation.y = randf() * TAU
