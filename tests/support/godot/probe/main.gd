extends Node
## Small scenes whose right values are known. --case=NAME picks one.

var options := {}
var ticks := 0


## Sees its age in ticks, a parameter and its last action, and earns 1 a tick. Choice 2 ends its episode.
class Counter extends BrainyardAgent:
	var age := 0
	var drawn := 0.0
	var last := 0.0
	var trouble := ""

	func _init(own_name := "Counter") -> void:
		name = own_name
		behavior = "Counter"
		continuous_size = 1
		discrete_branches = [2, 3]
		max_ticks = 12

	func _begin_episode() -> void:
		age = 0
		drawn = parameter("size", -1.0)

	func _observe() -> Array:
		if age == 8 and trouble in ["size", "nan"]:
			return [age] if trouble == "size" else [age, NAN, 0]
		return [age, drawn, last]

	func _write_mask() -> void:
		if age == 4:
			forbid(1, 1)
		if age == 8 and trouble == "mask":
			forbid(0, 0)
			forbid(0, 1)

	func _act(continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
		age += 1
		last = continuous[0] + 10 * discrete[0]
		record_statistic("age", age)
		if discrete[1] == 2:
			end_episode()
		add_reward(0.25, "time")
		add_reward(0.75)
		if age == 6 and trouble == "script":
			get_node_or_null("Nothing").queue_free()

	func _heuristic(continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
		continuous[0] = age / 4.0
		discrete[1] = 1


class Idler extends BrainyardAgent:
	var seen := range(32).map(func(_i: int) -> float: return randf())

	func _observe() -> Array:
		return seen


## A controller as Godot RL Agents' plugin has them.
class Controller extends Node:
	var heuristic := "human"
	var clue := 0

	func get_obs() -> Dictionary:
		return {"clue": clue, "eye_2d": "ff0033006600", "obs": [1, 2.0]}

	func get_obs_space() -> Dictionary:
		return {"eye_2d": {"size": [3, 1, 2], "space": "box"}}

	func get_action_space() -> Dictionary:
		var real := "continuous"
		return {"aim": {"size": 2, "action_type": real}, "pick": {"size": 3, "action_type": "discrete"}, "zoom": {"size": 1, "action_type": real}}

	func set_action(action: Dictionary) -> void:
		print("action ", JSON.stringify([heuristic, action]))
		clue += 1
		if clue == 3:
			get_tree().quit()

	func set_heuristic(value: String) -> void:
		heuristic = value

	func get_done() -> bool:
		return false


func _ready() -> void:
	for argument in OS.get_cmdline_args():
		options[argument.get_slice("=", 0).trim_prefix("--")] = argument.get_slice("=", 1)
	call(options.get("case", "counter"))


func counter() -> void:
	var agent := Counter.new()
	agent.trouble = options.get("trouble", "")
	agent.record_to = options.get("record", "")
	agent.brain = load(options.brain) if "brain" in options else null
	add_child(agent)


func visitors() -> void:
	add_child(Counter.new())
	while true:
		var visitor := Counter.new("Visitor")
		visitor.behavior = "Visitor"
		visitor.team = 1
		visitor.max_ticks = 0
		visitor.decision_period = 0
		add_child(visitor)
		for tick in 30:
			await get_tree().physics_frame
			if tick in [7, 8, 20]:
				visitor.request_decision()
		visitor.free()


func crowd() -> void:
	for i in 100:
		var agent := Idler.new()
		agent.continuous_size = 4
		agent.decision_period = 1
		agent.max_ticks = 1000
		add_child(agent)


func controller() -> void:
	var driver := BrainyardControllerDriver.new()
	driver.brain = load(options.brain)
	add_child(driver)
	var played := Controller.new()
	played.add_to_group("AGENT")
	add_child(played)


## The same world in 2D and 3D, in hundredths: a ball in a group, and a wall that is in none.
func rays() -> void:
	var flat := _body(Area2D.new(), CollisionShape2D.new(), CircleShape2D.new(), Vector2(100, 200), 50.0)
	flat.rotation = 0.3
	_body(Area2D.new(), CollisionShape2D.new(), CircleShape2D.new(), Vector2(500, 300), 120.0).add_to_group("ball")
	_body(StaticBody2D.new(), CollisionShape2D.new(), CircleShape2D.new(), Vector2(300, 700), 200.0)
	var solid := _body(Area3D.new(), CollisionShape3D.new(), SphereShape3D.new(), Vector3(-2, 0, -1), 0.5)
	solid.rotation.y = 0.3
	_body(Area3D.new(), CollisionShape3D.new(), SphereShape3D.new(), Vector3(-3, 0, -5), 1.2).add_to_group("ball")
	_body(StaticBody3D.new(), CollisionShape3D.new(), SphereShape3D.new(), Vector3(-7, 0, -3), 2.0)
	for pair: Array in [[flat, BrainyardRays2D.new(), 1000.0], [solid, BrainyardRays3D.new(), 10.0]]:
		pair[1].groups.assign(["ball"])
		pair[1].length = pair[2]
		pair[1].name = "Eyes"
		pair[0].add_child(pair[1])
		var agent := BrainyardAgent.new()
		agent.behavior = pair[0].get_class()
		agent.continuous_size = 1
		pair[0].add_child(agent)


func _body(body: Node, holder: Node, shape: Resource, place: Variant, radius: float) -> Node:
	shape.radius = radius
	holder.shape = shape
	body.position = place
	body.add_child(holder)
	add_child(body)
	return body


func _physics_process(_delta: float) -> void:
	ticks += 1
	if ticks == int(options.get("ticks", -1)):
		get_tree().quit()
