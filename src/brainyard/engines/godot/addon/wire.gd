extends RefCounted
## The connection to a trainer on this machine. A frame is a count of bytes, and then JSON or four zeros and numbers.

const MILLISECONDS_TO_CONNECT := 300

var _stream := StreamPeerTCP.new()


func open(port: int) -> bool:
	var deadline := Time.get_ticks_msec() + MILLISECONDS_TO_CONNECT
	_stream.connect_to_host("127.0.0.1", port)
	while _stream.poll() == OK and _stream.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		if Time.get_ticks_msec() > deadline:
			return false
		OS.delay_usec(200)
	if _stream.get_status() == StreamPeerTCP.STATUS_CONNECTED:
		_stream.set_no_delay(true)
		return true
	return false


func send(message: Variant) -> void:
	var data: PackedByteArray = message if message is PackedByteArray else JSON.stringify(message, "", false, true).to_utf8_buffer()
	_stream.put_data(PackedInt32Array([data.size()]).to_byte_array() + data)


## Waits for a dictionary or for numbers. If the trainer has gone or says to close, the game quits, and this is null.
func receive() -> Variant:
	var head := _stream.get_data(4)
	var body := _stream.get_data(head[1].decode_u32(0)) if head[0] == OK else head
	var message: Variant = null
	if body[0] == OK:
		var data: PackedByteArray = body[1]
		message = data.slice(4).to_float32_array() if data[0] == 0 else JSON.parse_string(data.get_string_from_utf8())
	if message == null or (message is Dictionary and message.type == "close"):
		(Engine.get_main_loop() as SceneTree).quit()
		return null
	return message
