"""What a game sends to the model server, and what it gets back."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, StringConstraints, ValidationError

from brainyard.core.errors import InputError

MAX_REQUEST_BYTES = 4 * 2**20
MAX_AGENTS = 1024
Name = Annotated[str, StringConstraints(max_length=128)]
Row = Annotated[list[float], Field(fail_fast=True)]
Table = Annotated[list[Row], Field(fail_fast=True)]
Image = Annotated[list[Table], Field(fail_fast=True)]
Id = Annotated[StrictInt, Field(ge=-(2**63), lt=2**64)] | Name


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Asker(_Form):
    id: Id | None = Field(None, description="Comes back with the action. A model with memory needs it.")
    observations: list[Row | Table | Image] | None = Field(
        None,
        max_length=1024,
        fail_fast=True,
        description="One array for each of the model's observations, nested or flat.",
    )
    action_mask: list[bool] | None = Field(
        None, fail_fast=True, description="True where legal, with the branches side by side."
    )
    reset: bool = Field(False, description="True at an episode's first decision, to clear the memory.")
    moves: list[Annotated[StrictInt, Field(ge=0, lt=2**31)]] | None = Field(
        None, max_length=2000, description="With --game: the moves so far, in place of observations."
    )


class Question(_Form):
    agents: list[Asker] = Field(min_length=1, max_length=MAX_AGENTS, fail_fast=True)
    client: Name | None = Field(
        None, description="Keeps one game's agent ids apart from another's. A WebSocket is its own client."
    )
    level: Name | StrictFloat | None = Field(
        None, description="How well these agents play: easy, medium, hard, or a number from 0 to 1."
    )


class Action(_Form):
    id: Id | None
    continuous: list[float]
    discrete: list[int]


class Answer(_Form):
    actions: list[Action]
    generation: int = Field(description="Counts the models that this server has loaded.")
    step: int | None = Field(description="The training step of the model that decided.")


class Error(BaseModel):
    error: str


def parse_question(text: bytes | str) -> Question:
    try:
        return Question.model_validate_json(text)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False, include_context=False)[0]
        place = ".".join(map(str, first["loc"][:4]))[:100] or "The request"
        raise InputError(f"{place}: {first['msg']}. See /openapi.json.") from None
