extends RefCounted
## The conversation with Brainyard. It begins as Godot RL Agents' does, but its steps are bytes.
##
## A step has four zeros, and then a block for each behaviour that has rows:
## [br]- as int32: the behaviour's number, in the order in which "agent" messages named them; the count of rows;
##   and each row's agent id, team and ending. Rows that end an episode come first.
## [br]- as float32: each row's reward, observations and mask.
## [br]The answer has four zeros, and then each deciding row's continuous and discrete actions as float32.
## Before it, or in its place, may come "parameters", "heuristic", "reset" or "close".

const Wire := preload("wire.gd")
const VERSION := 1
const ID_STEP := 1024
# With nobody to decide, it still reports this often, so that the trainer can reach it.
const TICKS_BETWEEN_REPORTS := 60

var wire: Wire

var _hub: Node
var _next_id: int
var _by_id := {}
var _behaviors: Array[String] = []
var _heads: Array[PackedInt32Array] = []  # by behaviour, the rows that are still to be sent
var _numbers: Array[PackedFloat32Array] = []
var _left := []
var _statistics := {}
var _episodes := []  # those that have ended with something named
var _with_parts := {}  # the behaviours that name rewards
var _has_begun := false


func _init(hub: Node, connection: Wire, first_id: int) -> void:
	_hub = hub
	wire = connection
	_next_id = first_id
	wire.receive()
	wire.send({"type": "env_info", "brainyard": VERSION})


func join(agent: BrainyardAgent) -> void:
	agent._id = _next_id
	_next_id = (_next_id + ID_STEP) % (1 << 31)
	_by_id[agent._id] = agent
	if agent.behavior not in _behaviors:
		_behaviors.append(agent.behavior)
		_heads.append(PackedInt32Array())
		_numbers.append(PackedFloat32Array())
	var observations := []
	for index in agent._names.size():
		observations.append({"name": agent._names[index], "size": agent._sizes[index], "geometry": agent._geometries[index]})
	wire.send({
		"type": "agent", "id": agent._id, "path": String(agent.get_path()), "behavior": agent.behavior,
		"team": agent.team, "observations": observations, "continuous_size": agent.continuous_size,
		"discrete_branches": Array(agent.discrete_branches), "has_heuristic": agent.has_method("_heuristic"),
	})


func leave(agent: BrainyardAgent) -> void:
	_by_id.erase(agent._id)
	_left.append(agent._id)


func finish(agent: BrainyardAgent) -> void:
	_add_row(agent, agent._ending, agent._reward)
	if agent._parts or agent._statistics or agent.behavior in _with_parts:
		if agent._parts:
			_with_parts[agent.behavior] = true
		_episodes.append([agent.behavior, agent._id, agent._total, agent._parts.duplicate(), agent._statistics.duplicate()])


func record(behavior: String, key: String, value: float) -> void:
	var sums: Array = _statistics.get_or_add([behavior, key], [behavior, key, 0.0, 0])
	sums[2] += value
	sums[3] += 1


## Gets these agents their actions. False if the episodes were abandoned instead.
func exchange(asking: Array[BrainyardAgent], tick: int) -> bool:
	if _has_begun and asking.is_empty() and tick % TICKS_BETWEEN_REPORTS:
		return true
	if _has_begun:
		_send_step(asking)
	_has_begun = true
	while true:
		var message: Variant = wire.receive()
		if message is PackedFloat32Array:
			_take_actions(asking, message)
			return true
		if message == null:
			_hub.set_physics_process(false)
			return false
		match message.type:
			"parameters":
				_hub.parameters = message["values"]
			"heuristic":
				_send_heuristic(message.ids)
			"reset":
				seed(int(message.seed))
				_hub.restart()
				return false
	return false


func _add_row(agent: BrainyardAgent, ending: int, reward: float) -> void:
	var index := _behaviors.find(agent.behavior)
	_heads[index].append_array([agent._id, agent.team, ending])
	var numbers := _numbers[index]
	numbers.append(reward)
	numbers.append_array(agent._seen)
	numbers.append_array(agent._legal)


func _send_step(asking: Array[BrainyardAgent]) -> void:
	for agent in asking:
		# What it earned before its first decision is paid with the next.
		_add_row(agent, 0, agent._reward if agent._is_playing else 0.0)
		if agent._is_playing:
			agent._reward = 0.0
	if _statistics:
		wire.send({"type": "statistics", "sums": _statistics.values()})
		_statistics.clear()
	if _episodes:
		wire.send({"type": "episodes", "ended": _episodes})
		_episodes.clear()
	if _left:
		wire.send({"type": "left", "ids": _left})
		_left.clear()
	var frame := PackedByteArray([0, 0, 0, 0])
	for index in _behaviors.size():
		if _heads[index]:
			@warning_ignore("integer_division")
			frame.append_array(PackedInt32Array([index, _heads[index].size() / 3]).to_byte_array())
			frame.append_array(_heads[index].to_byte_array() + _numbers[index].to_byte_array())
			_heads[index].clear()
			_numbers[index].clear()
	wire.send(frame)


func _take_actions(asking: Array[BrainyardAgent], numbers: PackedFloat32Array) -> void:
	var at := 0
	for behavior in _behaviors:
		for agent in asking:
			if agent.behavior == behavior:
				agent._continuous = numbers.slice(at, at + agent.continuous_size)
				at += agent.continuous_size
				for branch in agent._discrete.size():
					agent._discrete[branch] = int(numbers[at])
					at += 1


func _send_heuristic(ids: Array) -> void:
	var numbers := PackedFloat32Array([0.0])
	for id: int in ids:
		var agent: BrainyardAgent = _by_id[id]
		agent._decide_by_script(&"_heuristic")
		numbers.append_array(agent._continuous + PackedFloat32Array(Array(agent._discrete)))
	wire.send(numbers.to_byte_array())
