extends RefCounted
## Keeps an agent's finished episodes in a JSON file. It is saved after each, so closing the game loses none.

const FORMAT_VERSION := 1

# By path, since several agents may record to one file.
static var _episodes := {}

var _path: String
var _seen := []
var _taken := []


func _init(path: String) -> void:
	_path = path
	if path in _episodes:
		return
	var earlier: Variant = JSON.parse_string(FileAccess.get_file_as_string(path)) if FileAccess.file_exists(path) else {"format_version": FORMAT_VERSION, "episodes": []}
	if earlier is Dictionary and earlier.get("format_version", 0) == FORMAT_VERSION and earlier.get("episodes") is Array:
		_episodes[path] = earlier.episodes
	else:
		push_error("%s exists, and is not a recording. Nothing is recorded until record_to names another file." % path)


func add(seen: PackedFloat32Array, action: Array) -> void:
	_seen.append(Array(seen))
	_taken.append(action)


func finish_episode(last_seen: PackedFloat32Array) -> void:
	if _path in _episodes:
		_episodes[_path].append([_seen + [Array(last_seen)], _taken])
		# Beside it first, so that a crash leaves the file whole.
		DirAccess.make_dir_recursive_absolute(_path.get_base_dir())
		var file := FileAccess.open(_path + ".partial", FileAccess.WRITE)
		if file:
			file.store_line(JSON.stringify({"format_version": FORMAT_VERSION, "episodes": _episodes[_path]}))
			file.close()
		if not file or DirAccess.rename_absolute(_path + ".partial", _path) != OK:
			push_error("Could not write %s. It is tried again after the next episode." % _path)
	_seen = []
	_taken = []
