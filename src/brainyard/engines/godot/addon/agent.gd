class_name BrainyardAgent
extends Node
## Something in your game that decides. Extend this script, and write [method _observe] and [method _act].
##
## A trainer decides for it if one is connected. Otherwise its [member brain] does, and without one its
## [code]_heuristic[/code] or the keyboard. Ray sensors below it, or beside it under its parent, are found by
## themselves.
##
## For a scripted player, write [code]func _heuristic(continuous: PackedFloat32Array, discrete: PackedInt32Array)[/code]
## and fill in the two arrays. Training then has it as an opponent and a yardstick.

## An episode is over, having earned [param total] in all.
signal episode_ended(total: float)

enum Mode {
	AUTOMATIC,  ## The trainer, or else the brain, the heuristic or the keyboard.
	BRAIN,  ## Its brain, also while others train.
	HEURISTIC,  ## Its script, also while others train.
	KEYBOARD,  ## A person.
}
enum Ending { NONE, TERMINATED, TRUNCATED }

const Hub := preload("hub.gd")
const Recorder := preload("recorder.gd")

## Agents with the same behaviour share one model.
@export var behavior := "Agent"
## How many numbers from -1 to 1 it chooses.
@export_range(0, 64, 1, "or_greater") var continuous_size := 0
## For each choice that it makes, how many options there are.
@export var discrete_branches := PackedInt32Array()  # with [] as its default, an exported game loses the value
## It decides every this many physics ticks, and repeats its action in between. With 0, only on [method request_decision].
@export_range(0, 60, 1, "or_greater") var decision_period := 4
## An episode is cut off after this many physics ticks. 0 is no limit.
@export_range(0, 10000, 1, "or_greater") var max_ticks := 0
## Agents on different teams are opponents, and train by self-play.
@export var team := 0
@export var mode := Mode.AUTOMATIC
## The file that [code]brainyard export --to gdscript[/code] wrote.
@export var brain: Script
## How well the brain plays, once [code]brainyard levels[/code] has measured that: easy is 0.2, and medium 0.6.
@export_range(0, 1) var level := 1.0:
	set(value):
		level = value
		if _thinker:
			_thinker.level = value
## A JSON file for its finished episodes, to train from with [code]--demos[/code]. Earlier ones in it are kept.
## Nothing is recorded while a trainer is connected.
@export_global_file("*.json") var record_to := ""

# The hub's and the links' view of it.
var _id := -1
var _sensors: Array[Node] = []
var _names: Array[String] = []
var _sizes: Array[int] = []
var _geometries: Array[Dictionary] = []
var _continuous := PackedFloat32Array()
var _discrete := PackedInt32Array()
var _legal := PackedFloat32Array()
var _seen := PackedFloat32Array()  # all its observations, as they last were
var _reward := 0.0  # since its last row
var _total := 0.0
var _parts := {}  # of this episode's total, by name
var _statistics := {}  # each one's sum and count in this episode
var _ticks := 0
var _ending := Ending.NONE
var _is_playing := false  # it has decided in this episode
var _is_asking := false
var _is_trained := false
var _thinker: RefCounted
var _recorder: Recorder
var _hub: Hub


## Whether a trainer is connected. A scene can ask this to add more arenas.
static func is_training() -> bool:
	return Hub.instance().link != null


## Sets up a new episode. The agent first decides a tick later, when physics has caught up.
func _begin_episode() -> void:
	pass


## What it sees beside its sensors: always the same number of numbers, in any units.
func _observe() -> Array:
	return []


## Called in each physics tick, with its latest decision. With a decision_period of 0, once for each decision.
@warning_ignore("unused_parameter")
func _act(continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
	pass


## Called before each decision. Call [method forbid] for what is not allowed now.
func _write_mask() -> void:
	pass


## A person's decision. By default the arrows give the first two numbers, and the digits the first choice.
func _keyboard(continuous: PackedFloat32Array, discrete: PackedInt32Array) -> void:
	var arrows := [Input.get_axis("ui_left", "ui_right"), Input.get_axis("ui_down", "ui_up")]
	for i in mini(2, continuous.size()):
		continuous[i] = arrows[i]
	for choice in mini(10, discrete_branches[0]) if discrete_branches else 0:
		if Input.is_key_pressed((KEY_0 + choice) as Key):
			discrete[0] = choice


## With a [param part], such as "hit", the board shows that part's share of the return.
func add_reward(reward: float, part := "") -> void:
	_reward += reward
	_total += reward
	if part and _is_trained:
		_parts[part] = _parts.get(part, 0.0) + reward


## The episode is over: it won, lost or died. Call this before you move things for the next one.
func end_episode() -> void:
	_end(Ending.TERMINATED)


## The episode is cut off, although it could have gone on.
func truncate_episode() -> void:
	_end(Ending.TRUNCATED)


## Has it decide in the next physics tick.
func request_decision() -> void:
	_is_asking = true


## Makes a choice illegal. Call it from [method _write_mask].
func forbid(branch: int, choice: int) -> void:
	if branch < 0 or branch >= discrete_branches.size() or choice < 0 or choice >= discrete_branches[branch]:
		_fail("forbids choice %d of branch %d, but its branches are %s" % [choice, branch, discrete_branches])
		return
	for earlier in branch:
		choice += discrete_branches[earlier]
	_legal[choice] = 0.0


## One of the config's environment_parameters, drawn anew if it is a range. Without a trainer, [param default].
func parameter(key: String, default: float) -> float:
	return Hub.instance().parameter(key, default)


## A number whose mean the board shows. `eval` also lists its mean in each episode.
func record_statistic(key: String, value: float) -> void:
	if _is_trained:
		_hub.link.record(behavior, key, value)
		var sums: Array = _statistics.get_or_add(key, [0.0, 0])
		sums[0] += value
		sums[1] += 1


# Godot calls this in every script of the chain, so yours may have its own _ready and _exit_tree.
func _notification(what: int) -> void:
	if what == NOTIFICATION_ENTER_TREE:
		_hub = Hub.instance()
		_hub.join(self)
	elif what == NOTIFICATION_EXIT_TREE:
		_hub.leave(self)


func _prepare() -> void:
	_sensors = []
	for node in find_children("*", "", true, false) + get_parent().get_children():
		if node is BrainyardRays2D or node is BrainyardRays3D:
			_sensors.append(node)
	_continuous.resize(continuous_size)
	_discrete.resize(discrete_branches.size())
	_legal.resize(Array(discrete_branches).reduce(func(a: int, b: int) -> int: return a + b, 0))
	_recorder = Recorder.new(record_to) if record_to and not _hub.link else null  # training would spoil the file
	_thinker = null
	_sizes = []


# Its sizes are known once its first episode has begun.
func _describe() -> void:
	var count := _observe().size()
	_names.assign(["obs"] if count else [])
	_sizes.assign([count] if count else [])
	_geometries.assign([{}] if count else [])
	for sensor in _sensors:
		_names.append(String(sensor.name))
		_sizes.append(sensor.size())
		_geometries.append(sensor.geometry())
	_seen.resize(_sizes.reduce(func(a: int, b: int) -> int: return a + b, 0))
	if _seen.is_empty() or (_continuous.is_empty() and _discrete.is_empty()):
		_fail("needs something to observe, and a continuous_size or discrete_branches")
	elif not _is_trained and (mode == Mode.BRAIN or (mode == Mode.AUTOMATIC and brain)):
		_load_brain()
	elif mode == Mode.HEURISTIC and not has_method("_heuristic"):
		_fail("has the mode Heuristic, but its script has no _heuristic")


func _load_brain() -> void:
	var known := brain.get_script_constant_map() if brain else {}
	if "OBSERVATION_SIZES" not in known:
		_fail("needs a brain that `brainyard export --to gdscript` wrote")
		return
	var theirs := [known.OBSERVATION_NAMES, known.OBSERVATION_SIZES, known.CONTINUOUS_SIZE, known.BRANCHES]
	var ours := [_names, _sizes, continuous_size, Array(discrete_branches)]
	var fits := theirs == ours
	for index in _names.size() if fits else 0:
		for key: String in known.GEOMETRIES[index]:
			fits = fits and is_equal_approx(known.GEOMETRIES[index][key], _geometries[index].get(key, NAN))
	if fits:
		_thinker = brain.new({"level": level, "seed": randi()})
	else:
		_fail("does not fit its brain. It has %s, and the brain was trained for %s" % [ours + [_geometries], theirs + [known.GEOMETRIES]])


func _begin() -> void:
	_is_playing = false
	_ending = Ending.NONE
	_ticks = 0
	_reward = 0.0
	_total = 0.0
	_parts.clear()
	_statistics.clear()
	if _thinker:
		_thinker.reset()
	_begin_episode()
	if _sizes.is_empty():
		_describe()


func _look() -> void:
	var seen := PackedFloat32Array(_observe())
	for sensor in _sensors:
		seen.append_array(sensor.read())
	if seen.size() != _seen.size():
		_fail("observed %d numbers, but %d at first. The count must never change" % [seen.size(), _seen.size()])
		seen.resize(_seen.size())
	_seen = seen
	if _legal:
		_legal.fill(1.0)
		_write_mask()


func _end(ending: Ending) -> void:
	if _ending == Ending.NONE:
		_ending = ending
		if _is_playing and (_is_trained or _recorder):
			_look()


func _observations() -> Array:
	var parts := []
	var first := 0
	for size in _sizes:
		parts.append(_seen.slice(first, first + size))
		first += size
	return parts


func _decide_by_script(method: StringName) -> void:
	_continuous.fill(0.0)
	_discrete.fill(0)
	call(method, _continuous, _discrete)
	for i in _continuous.size():
		_continuous[i] = clampf(_continuous[i], -1.0, 1.0)
	var first := 0
	for branch in _discrete.size():  # an illegal choice becomes the first legal one
		var choice := _discrete[branch]
		if choice < 0 or choice >= discrete_branches[branch] or not _legal[first + choice]:
			_discrete[branch] = maxi(0, _legal.slice(first, first + discrete_branches[branch]).find(1.0))
		first += discrete_branches[branch]


func _decide_alone() -> void:
	if _thinker:
		var action: Dictionary = _thinker.decide(_observations(), Array(_legal))
		_continuous = action.continuous
		_discrete = PackedInt32Array(Array(action.discrete))
	elif mode != Mode.KEYBOARD and has_method("_heuristic"):
		_decide_by_script(&"_heuristic")
	else:
		_decide_by_script(&"_keyboard")


func _fail(problem: String) -> void:
	_hub.fail("The agent %s %s." % [get_path() if is_inside_tree() else NodePath(name), problem])
