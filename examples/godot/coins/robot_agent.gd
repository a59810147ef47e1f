extends BrainyardAgent
## Drives the robot: a point for each coin, and one off for each mine.

const SPEED := 300.0
const TURN_SPEED := 6.0

var score := 0

@onready var robot: CharacterBody2D = get_parent()
@onready var things: Node2D = $"../../Things"


func _ready() -> void:
	for thing: Area2D in things.get_children():
		thing.body_entered.connect(_on_touched.bind(thing).unbind(1))


func _begin_episode() -> void:
	score = 0
	robot.position = Vector2(320, 240)
	robot.rotation = randf() * TAU
	for thing: Area2D in things.get_children():
		_scatter(thing)


func _observe() -> Array:
	var coin := _nearest_coin()
	return [coin.normalized().x, coin.normalized().y, coin.length()]


func _act(continuous: PackedFloat32Array, _discrete: PackedInt32Array) -> void:
	robot.rotation += TURN_SPEED * continuous[0] * get_physics_process_delta_time()
	robot.velocity = SPEED * continuous[1] * robot.transform.x
	robot.move_and_slide()


func _on_touched(thing: Area2D) -> void:
	var points := 1 if thing.is_in_group("coin") else -1
	add_reward(points)
	score += points
	$"../../Score".text = "Score %d" % score
	_scatter(thing)


## The scripted player drives straight at the nearest coin.
func _heuristic(continuous: PackedFloat32Array, _discrete: PackedInt32Array) -> void:
	var bearing := _nearest_coin().angle()
	continuous[0] = 2.0 * bearing
	continuous[1] = maxf(0.0, cos(bearing))


# Where it lies as the robot sees it: x is ahead, and y to the right.
func _nearest_coin() -> Vector2:
	var nearest := Vector2.INF
	for thing: Area2D in things.get_children():
		var place := robot.to_local(thing.global_position)
		if thing.is_in_group("coin") and place.length() < nearest.length():
			nearest = place
	return nearest


func _scatter(thing: Area2D) -> void:
	thing.position = robot.position
	while thing.position.distance_to(robot.position) < 80:
		thing.position = Vector2(randf_range(50, 590), randf_range(50, 430))
