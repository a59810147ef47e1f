"""One Godot game: its process, its connection, and how far its conversation has got."""

import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject
from brainyard.core.samplers import Parameter
from brainyard.engines.builds import BuildProcess
from brainyard.engines.godot.addon_session import ADDON_VERSION, AddonSession
from brainyard.engines.godot.game_log import GameLog
from brainyard.engines.godot.json_session import JsonSession
from brainyard.engines.godot.session import LAUNCHES, Findings, Session
from brainyard.engines.godot.settings import GodotSettings
from brainyard.engines.godot.wire import Link, MalformedError, reported_error
from brainyard.envs.vec_env import Batches


class Game:
    """One launch. With no `command`, it is whatever connects to the port when Play is pressed."""

    def __init__(
        self,
        settings: GodotSettings,
        findings: Findings,
        launch: int,
        seed: int,
        command: Sequence[str] | None,
        log_file: Path,
    ) -> None:
        self._settings, self._findings, self.launch, self.seed = settings, findings, launch, seed
        self.parameters: Mapping[str, Parameter] = {}
        self.link: Link | None = None
        self.session: Session | None = None
        self.heard_at = time.monotonic()
        self.has_reported = False
        self.script_error: str | None = None
        try:
            self.listener = socket.create_server(("127.0.0.1", 0 if command else settings.port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {settings.port}: {error.strerror}. Stop the other trainer, or start "
                "the game with godot:PATH."
            ) from None
        self.process = self.log = None
        if command:
            flags = [f"--port={self.listener.getsockname()[1]}", f"--env_seed={seed}"]
            self.process, self.log = (
                BuildProcess([*command, *flags, *settings.arguments], log_file),
                GameLog(log_file),
            )

    def accept(self) -> socket.socket:
        """Takes the game's connection, and turns any other away."""
        with self.listener:
            self.link = Link(self.listener.accept()[0], self._settings.timeout_wait)
        ours = {
            "version": ADDON_VERSION,
            "as_json": self._settings.as_json,
            "first_id": self.launch % LAUNCHES,
        }
        self.link.send({"type": "handshake", "major_version": "0", "minor_version": "7", "brainyard": ours})
        self.link.send({"type": "env_info"})
        self.heard_at = time.monotonic()
        return self.link.socket

    def receive(self) -> Batches | None:
        """Reads what has come, and gives the agents that ask."""
        assert self.link
        batches, is_new = None, not self.session
        try:
            for frame in self.link.receive():
                if self.session:
                    batches = self.session.receive(frame) or batches
                else:
                    self.session = self._session_for(self.link, frame)
        except WRONG_SHAPE as error:
            raise MalformedError(f"a message that cannot be read ({error!r})") from error
        if self.session and is_new:
            self.session.set_parameters(self.parameters)
            self.session.reset(self.seed)
        self.has_reported |= bool(batches)
        if batches or self.link.is_within_a_frame:  # a sign of life with no agents does not count
            self.heard_at = time.monotonic()
        return batches

    def say_goodbye(self) -> None:
        if self.link:
            self.link.send({"type": "close"})

    def stop(self, patience: float = 0.0) -> str:
        """Ends it, and says how its process ended."""
        process, self.process = self.process, None
        ending = process.stop(patience) if process else "was stopped"
        self.listener.close()
        if self.link:
            self.link.socket.close()
        return ending

    def _session_for(self, link: Link, about: JsonObject | bytes) -> Session:
        if not isinstance(about, bytes) and about["type"] == "error":
            raise reported_error(about)
        if isinstance(about, bytes) or about["type"] != "env_info":
            raise MalformedError("a message out of turn")
        if "brainyard" not in about:
            return JsonSession(link, self._findings, self.launch, about)
        if about["brainyard"] != ADDON_VERSION:
            raise MalformedError("another version of the addon's protocol. Run `brainyard godot init` again")
        return AddonSession(link, self._findings, self.launch)
