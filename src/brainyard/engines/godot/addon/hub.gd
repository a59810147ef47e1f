extends Node
## Runs every agent's episodes and decisions, before anything else in each physics tick.
## It is the same with and without a trainer, so a brain meets the game that it was trained in.

const Wire := preload("wire.gd")
const ByteLink := preload("byte_link.gd")
const JsonLink := preload("json_link.gd")
const EDITOR_PORT := 11008
const EDITOR_SPEEDUP := 100

static var _instance: Node

var link: RefCounted  # to the trainer, or null
var parameters := {}
var agents: Array[BrainyardAgent] = []

var _joining: Array[BrainyardAgent] = []
var _tick := 0
var _period := 0  # in place of the agents' own


static func instance() -> Node:
	if not is_instance_valid(_instance):
		_instance = new()
		(Engine.get_main_loop() as SceneTree).root.add_child.call_deferred(_instance)
	return _instance


func _init() -> void:
	name = "Brainyard"
	process_physics_priority = -1000000
	var flags := {}
	for argument in OS.get_cmdline_args():
		flags[argument.get_slice("=", 0)] = argument.get_slice("=", 1)
	_period = int(flags.get("--action_repeat", 0))
	if "--env_seed" in flags:
		seed(int(flags["--env_seed"]))
	# A shipped game never looks for a trainer by itself.
	var wire := Wire.new()
	if not (("--port" in flags or OS.has_feature("editor")) and wire.open(int(flags.get("--port", EDITOR_PORT)))):
		return
	var handshake: Variant = wire.receive()
	if handshake is Dictionary:
		var ours: Dictionary = handshake.get("brainyard", {"as_json": true})
		link = JsonLink.new(self, wire, "brainyard" in handshake) if ours.as_json else ByteLink.new(self, wire, ours.first_id)
		_speed_up(float(flags.get("--speedup", 1 if "--port" in flags else EDITOR_SPEEDUP)))


# More ticks in a second, each of which is as long as before in the game's own time.
func _speed_up(factor: float) -> void:
	Engine.physics_ticks_per_second = roundi(Engine.physics_ticks_per_second * factor)
	Engine.max_physics_steps_per_frame = maxi(Engine.max_physics_steps_per_frame, roundi(2 * factor))
	Engine.time_scale *= factor


func join(agent: BrainyardAgent) -> void:
	_joining.append(agent)


func leave(agent: BrainyardAgent) -> void:
	_joining.erase(agent)
	if agent in agents:
		agents.erase(agent)
		if agent._ending == BrainyardAgent.Ending.NONE:
			agent._ending = BrainyardAgent.Ending.TERMINATED
		_finish(agent, false)
		if agent._is_trained:
			link.leave(agent)


func fail(message: String) -> void:
	push_error(message)
	if link:
		link.wire.send({"type": "error", "message": message})
	set_physics_process(false)


func parameter(key: String, default: float) -> float:
	var given: Variant = parameters.get(key, default)
	if given is not Dictionary:
		return given
	var ends: Array = given["values"]
	if given.kind == "gaussian":
		return randfn(ends[0], ends[1])
	var width := 0.0
	for i in range(0, ends.size(), 2):
		width += ends[i + 1] - ends[i]
	var place := randf() * width
	for i in range(0, ends.size() - 2, 2):
		if place <= ends[i + 1] - ends[i]:
			return ends[i] + place
		place -= ends[i + 1] - ends[i]
	return ends[-2] + place


## Abandons every episode, and begins new ones.
func restart() -> void:
	_tick = 0
	for agent: BrainyardAgent in agents.duplicate():
		agent._begin()


func _physics_process(_delta: float) -> void:
	var ended: Array[BrainyardAgent] = []
	var asking: Array[BrainyardAgent] = []
	_tick += 1
	# All last observations are taken before any agent moves things for its next episode.
	for agent in agents:
		if agent._is_playing and agent.max_ticks and agent._ticks >= agent.max_ticks:
			agent._end(BrainyardAgent.Ending.TRUNCATED)
		if agent._ending:
			ended.append(agent)
	for agent in ended:
		_finish(agent, true)
	for agent in ended:
		if agent in agents:
			agent._begin()
	ended.append_array(_admit())
	# All agents of one period decide in the same ticks, so that they share a message.
	for agent in agents:
		var period := _period if _period and agent.decision_period else agent.decision_period
		if (agent._is_asking or (period and _tick % period == 0)) and not agent._ending and agent not in ended:
			asking.append(agent)
	var trained: Array[BrainyardAgent] = []
	for agent in asking:
		agent._look()
		agent._is_asking = false
		if agent._is_trained:
			trained.append(agent)
		else:
			agent._decide_alone()
	if link and is_physics_processing() and not link.exchange(trained, _tick):
		return
	for agent in asking:
		agent._is_playing = true
		if agent._recorder:
			agent._recorder.add(agent._seen, Array(agent._continuous) + Array(agent._discrete))
	for agent: BrainyardAgent in agents.duplicate():
		if agent._is_playing and not agent._ending:
			agent._ticks += 1
			if agent.decision_period or agent in asking:
				agent._act(agent._continuous, agent._discrete)


func _admit() -> Array[BrainyardAgent]:
	var joining := _joining
	_joining = []
	for agent in joining:
		agents.append(agent)
		agent._is_trained = link != null and agent.mode == BrainyardAgent.Mode.AUTOMATIC
		agent._prepare()
		agent._begin()
		if agent._is_trained and is_physics_processing():
			link.join(agent)
	return joining


func _finish(agent: BrainyardAgent, stays: bool) -> void:
	if not agent._is_playing:
		return
	agent._is_playing = false
	if agent._is_trained:
		link.finish(agent)
	if agent._recorder and stays:  # or else the game is closing in mid-episode
		agent._recorder.finish_episode(agent._seen)
	if stays:
		agent.episode_ended.emit(agent._total)
