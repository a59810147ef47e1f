class_name BrainyardRays2D
extends Node2D
## A fan of rays around its x axis. Put it beside an agent, under the body that carries both.
##
## Each ray gives a number for each tag: 1 - distance / length for the first thing that it hits, and else 0.

@export_range(1, 64, 1, "or_greater") var rays := 9
@export var length := 300.0
@export_range(0, 360, 0.1, "radians_as_degrees") var field_of_view := PI
## Node groups that it tells apart. Whatever is in none of them gets one more tag, the last.
@export var groups: Array[StringName] = []
@export_flags_2d_physics var collision_mask := 0xFFFFFFFF
@export var sees_areas := true

var _query := PhysicsRayQueryParameters2D.new()
var _ends := PackedVector2Array()
var _made_for := []


func size() -> int:
	return rays * (groups.size() + 1)


func geometry() -> Dictionary:
	return {"rays": rays, "tags": groups.size() + 1, "length": length, "field_of_view": field_of_view}


## A ray's angle from straight ahead, clockwise on the screen. Each is in the middle of an equal share.
func angle_of(ray: int) -> float:
	return ((ray + 0.5) / rays - 0.5) * field_of_view


func read() -> PackedFloat32Array:
	if _made_for != [rays, length, field_of_view, collision_mask, sees_areas]:
		_prepare()
	var readings := PackedFloat32Array()
	readings.resize(size())
	var space := get_world_2d().direct_space_state
	var pose := global_transform.orthonormalized()
	var tags := groups.size() + 1
	_query.from = pose.origin
	for ray in rays:
		_query.to = pose * _ends[ray]
		var hit := space.intersect_ray(_query)
		if hit:
			var thing: Node = hit.collider
			var tag := 0
			while tag < tags - 1 and not (thing and thing.is_in_group(groups[tag])):
				tag += 1
			readings[ray * tags + tag] = 1.0 - pose.origin.distance_to(hit.position) / length
	return readings


func _prepare() -> void:
	_made_for = [rays, length, field_of_view, collision_mask, sees_areas]
	_query.collision_mask = collision_mask
	_query.collide_with_areas = sees_areas
	_ends.clear()
	for ray in rays:
		_ends.append(Vector2.from_angle(angle_of(ray)) * length)
	var own: Array[RID] = []
	var above := get_parent()
	while above:
		if above is CollisionObject2D:
			own.append(above.get_rid())
		above = above.get_parent()
	_query.exclude = own
