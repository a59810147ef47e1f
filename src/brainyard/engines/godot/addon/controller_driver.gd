class_name BrainyardControllerDriver
extends Node
## Lets an exported GDScript brain play the AIController nodes of Godot RL Agents' plugin, with no .NET.
##
## Add one for each policy, and set the Sync node's control mode to Human, or remove that node.

## The file that [code]brainyard export --to gdscript[/code] wrote.
@export var brain: Script
## It plays the controllers that have this policy_name.
@export var policy_name := "shared_policy"
## Physics ticks between decisions. It must be the Sync node's action_repeat during training.
@export_range(1, 60, 1, "or_greater") var action_repeat := 8
## How well the brain plays, once [code]brainyard levels[/code] has measured that.
@export_range(0, 1) var level := 1.0

var _thinkers := {}  # by the controller's instance id
var _tick := 0


func _ready() -> void:
	process_physics_priority = -1000000  # so that it sees `done` before the Sync node clears that
	if not brain or "ACTUATORS" not in brain.get_script_constant_map():
		_fail("needs a brain that `brainyard export --to gdscript` wrote")


func _physics_process(_delta: float) -> void:
	var thinkers := {}
	var decides := _tick % action_repeat == 0
	_tick += 1
	for controller in get_tree().get_nodes_in_group("AGENT"):
		if controller.get("policy_name") not in [null, policy_name]:
			continue
		var thinker: RefCounted = _thinkers.get(controller.get_instance_id())
		thinker = thinker if thinker else brain.new({"seed": randi()})
		thinkers[controller.get_instance_id()] = thinker
		if thinker.level != level:
			thinker.level = level
		if controller.get_done():
			thinker.reset()
			controller.set_done_false()
		controller.set_heuristic("model")
		if decides:
			_decide(controller, thinker)
	_thinkers = thinkers


func _decide(controller: Node, thinker: RefCounted) -> void:
	var seen: Dictionary = controller.get_obs()
	var spaces: Dictionary = controller.get_action_space()
	var observations := []
	if not (seen.has_all(thinker.OBSERVATION_NAMES) and spaces.has_all(thinker.ACTUATORS)):
		_fail("has a brain for the keys %s and %s" % [thinker.OBSERVATION_NAMES, thinker.ACTUATORS])
		return
	for key: String in thinker.OBSERVATION_NAMES:
		observations.append(_numbers(controller, key, seen[key], thinker.OBSERVATION_SIZES[observations.size()]))
	var decision: Dictionary = thinker.decide(observations)
	if decision.is_empty():
		_fail("has a brain for observations of other sizes")
		return
	var continuous := Array(decision.continuous)
	var discrete := Array(decision.discrete)
	var action := {}
	for key: String in thinker.ACTUATORS:
		if spaces[key].action_type == "discrete":
			action[key] = float(discrete.pop_front())  # as it comes from a trainer
		else:
			action[key] = continuous.slice(0, spaces[key]["size"])
			continuous = continuous.slice(spaces[key]["size"])
	controller.set_action(action)


func _numbers(controller: Node, key: String, value: Variant, size: int) -> Variant:
	if value is String:  # an image's bytes, with its channels last
		var shape: Array = controller.get_obs_space()[key]["size"]
		var channels: int = shape[0] if int(shape[0]) in [1, 3, 4] else shape[2]
		var bytes: PackedByteArray = value.hex_decode()
		var pixels := PackedFloat32Array()
		for channel in channels:
			for i in range(channel, bytes.size(), channels):
				pixels.append(bytes[i] / 255.0)
		return pixels
	var numbers: Variant = [value] if value is int or value is float or value is bool else value
	if len(numbers) == 1 and size > 1:  # a discrete observation
		return range(size).map(func(i: int) -> float: return float(i == int(numbers[0])))
	return numbers


func _fail(problem: String) -> void:
	push_error("%s %s." % [get_path(), problem])
	set_physics_process(false)
