extends RefCounted
## The conversation with a trainer that knows only Godot RL Agents' protocol, version 0.7.
## That has no masks, teams or parameters, and its agents all stay and decide together.

const Wire := preload("wire.gd")

var wire: Wire

var _hub: Node
var _tells_endings: bool
var _agents: Array[BrainyardAgent] = []
var _endings := {}  # by agent: the reward and the info of an episode that ended since the last step
var _due := "env_info"


func _init(hub: Node, connection: Wire, tells_endings: bool) -> void:
	_hub = hub
	wire = connection
	_tells_endings = tells_endings


func join(agent: BrainyardAgent) -> void:
	_agents.append(agent)
	if _due != "env_info" or not agent.decision_period or agent.decision_period != _agents[0].decision_period:
		agent._fail("must be there from the start, with the same decision_period as the others, in this protocol")


func leave(agent: BrainyardAgent) -> void:
	if _due:
		agent._fail("has left, which this protocol does not allow")


func finish(agent: BrainyardAgent) -> void:
	var is_cut := agent._ending == BrainyardAgent.Ending.TRUNCATED
	var info := {"terminal_observation": _keyed(agent), "TimeLimit.truncated": is_cut} if _tells_endings else {}
	_endings[agent] = [agent._reward, info]


func record(_behavior: String, _key: String, _value: float) -> void:
	pass


## Gets all agents their actions, once any asks. False if the episodes were abandoned instead.
func exchange(asking: Array[BrainyardAgent], _tick: int) -> bool:
	if _due == "env_info":
		wire.receive()
		wire.send(_description())
	elif asking.is_empty():
		return true
	else:
		for agent in _agents:
			if asking.size() < _agents.size() and agent not in asking:  # its episode has only just begun
				agent._look()
				agent._is_playing = true
		wire.send(_step())
	var message: Variant = wire.receive()
	_due = "" if message == null else "reset" if message.type == "reset" else "step"
	if _due == "step":
		for index in _agents.size():
			_take_action(_agents[index], message.action[index])
	elif _due:
		_endings.clear()
		_hub.restart()
	else:
		_hub.set_physics_process(false)
	return _due == "step"


func _description() -> Dictionary:
	var about := {"type": "env_info", "n_agents": _agents.size(), "observation_space": [], "action_space": []}
	about.agent_policy_names = _agents.map(func(agent: BrainyardAgent) -> String: return agent.behavior)
	for agent in _agents:
		var seen := {}
		var done := {"continuous": {"size": agent.continuous_size, "action_type": "continuous"}} if agent.continuous_size else {}
		for index in agent._names.size():
			seen[agent._names[index]] = {"size": [agent._sizes[index]], "space": "box"}
		for branch in agent.discrete_branches.size():
			done["discrete_%d" % branch] = {"size": agent.discrete_branches[branch], "action_type": "discrete"}
		about.observation_space.append(seen)
		about.action_space.append(done)
	return about


func _step() -> Dictionary:
	var step := {"type": _due, "obs": [], "reward": [], "done": [], "info": []}
	for agent in _agents:
		var ending: Array = _endings.get(agent, [agent._reward, {}])
		step.obs.append(_keyed(agent))
		step.reward.append(ending[0])
		step.info.append(ending[1])
		step.done.append(agent in _endings)
		if agent not in _endings:
			agent._reward = 0.0
	_endings.clear()
	return step


func _keyed(agent: BrainyardAgent) -> Dictionary:
	var keyed := {}
	var parts := agent._observations()
	for index in parts.size():
		keyed[agent._names[index]] = parts[index]
	return keyed


func _take_action(agent: BrainyardAgent, action: Dictionary) -> void:
	for i in agent.continuous_size:
		agent._continuous[i] = clampf(action.continuous[i], -1.0, 1.0)
	for branch in agent._discrete.size():
		agent._discrete[branch] = int(action["discrete_%d" % branch])
