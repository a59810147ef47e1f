extends BrainyardAgent
## Steers a runner, which never stands still. It may dash, and must then wait before it can again.

enum { TURN, DASH }
const SPEED := 4.0
const TURN_SPEED := 4.0
const DASH_TICKS := 20
const REST_TICKS := 90

var rest := 0  # ticks until it may dash

@onready var runner: Area3D = get_parent()
@onready var arena: Node3D = $"../.."


func _begin_episode() -> void:
	rest = 0
	if team == 0:
		arena.begin_round()


func _observe() -> Array:
	var gem := runner.to_local(arena.gem.global_position)
	var rival := runner.to_local(arena.runners[1 - team].global_position)
	return [gem.x, gem.z, rival.x, rival.z, rest]


func _write_mask() -> void:
	if rest:
		forbid(DASH, 1)


func _act(_continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
	rest = REST_TICKS if discrete[DASH] and not rest else maxi(0, rest - 1)
	var delta := get_physics_process_delta_time()
	var speed := SPEED * (2.0 if rest > REST_TICKS - DASH_TICKS else 1.0)
	runner.rotation.y += TURN_SPEED * [0, 1, -1][discrete[TURN]] * delta
	# It stays within the walls and outside the pillar. With move_and_slide, training takes three times as long.
	var place := (runner.position - runner.basis.z * speed * delta).clampf(-5.1, 5.1)
	runner.position = place.normalized() * maxf(place.length(), 0.9)


## The scripted player turns towards the gem, and dashes once it faces it.
func _heuristic(_continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
	var gem := runner.to_local(arena.gem.global_position)
	var bearing := atan2(-gem.x, -gem.z)
	discrete[TURN] = 0 if absf(bearing) < 0.2 else 1 if bearing > 0 else 2
	discrete[DASH] = int(absf(bearing) < 0.2)


func _keyboard(_continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
	discrete[TURN] = 1 if Input.is_action_pressed("ui_left") else 2 if Input.is_action_pressed("ui_right") else 0
	discrete[DASH] = int(Input.is_action_pressed("ui_accept"))
