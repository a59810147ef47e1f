extends Node2D
## One arena to play in. A trainer gets many, since it learns from all of them at once.

@export var arenas_in_training := 32


func _ready() -> void:
	if BrainyardAgent.is_training():
		for number in range(1, arenas_in_training):
			var arena: Node2D = preload("res://arena.tscn").instantiate()
			arena.position.x = 1000 * number
			add_child(arena)
