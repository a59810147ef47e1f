// A board game against a run's model, or against plain search.
"use strict";

const THOUGHT_SHOWN_MILLISECONDS = 700;
const CURSOR_MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const GRID_KEYS = "Arrows move over the board, and Enter plays";

function verdictOf({ outcome, seat, players, has_points: hasPoints }) {
  if (players === 1) return `You scored ${outcome[seat].toLocaleString("en")}`;
  const lead = outcome[seat] - outcome[1 - seat];
  return lead ? `You ${lead > 0 ? "win" : "lose"}${hasPoints ? ` ${Math.abs(outcome[seat])}` : ""}` : "A draw";
}

class PlayPage {
  constructor(element) {
    const restart = () => this.restart();
    const check = (label, input) => h("label", { class: "check" }, input, label);
    this.game = h("select", { onchange: () => (this.offerOpponents(), this.restart()) });
    this.opponent = h("select", { onchange: restart });
    this.seat = offer(h("select", { onchange: restart }), [[0, "first"], [1, "second"]]);
    this.simulations = offer(h("select", { onchange: () => this.keep() }), [600, 20, 100, 3000, 10000].sort((a, b) => a - b).map((n) => [n, n.toLocaleString("en")]));
    this.simulations.value = 600;
    this.level = offer(h("select", { onchange: () => this.go(this.moves) }), [["", "custom"], ...["easy", "medium", "hard"].map((name) => [name, name])]);
    this.follow = h("input", { type: "checkbox", onchange: () => this.go(this.moves) });
    this.showsSearch = h("input", { type: "checkbox", checked: true, onchange: () => this.go(this.moves) });
    this.status = h("h2", { role: "status" });
    this.board = h("div", {
      class: "board", tabindex: 0, role: "application", "aria-label": GRID_KEYS, onkeydown: (event) => this.press(event),
    });
    this.notice = h("p", { class: "problem" });
    this.thought = h("div", { class: "thought" });
    this.turn = 0;
    const controls = h("div", { class: "controls" },
      field("Game", this.game), field("Opponent", this.opponent), field("You move", this.seat), field("Level", this.level), field("Simulations", this.simulations),
      check("Follow the run as it trains", this.follow), check("Show the search", this.showsSearch),
      h("button", { onclick: () => this.undo() }, "Undo"), h("button", { class: "primary", onclick: restart }, "New game"));
    fill(element, card(null, this.status, this.notice, this.board, h("small", { class: "hint" }, "Arrows move over the board, and Enter plays.")), h("div", { class: "stack" }, card(null, controls), this.thought));
  }

  update({ games, runs }) {
    this.runs = runs;
    offer(this.game, games.map((name) => [name, name]));
    if (!this.moves) return this.resume(games);
    this.offerOpponents(this.opponent.value);
    // The server has answered, so what failed for want of it, or of a run that has changed since, may work now.
    if (this.failure && (!this.failure.answer || this.failure.written !== this.opponentRun()?.written)) this.go(this.moves);
    else if (!this.failure && this.isOpponentGone()) this.go(this.moves);
  }

  // Goes on with this tab's game from before a reload, or begins one.
  resume(games) {
    const kept = recalled("play");
    if (!games.includes(kept.game)) {
      this.game.value = this.runs.flatMap((run) => Object.keys(run.behaviors)).find((name) => games.includes(name)) ?? "connect-four";
      this.offerOpponents();
      return this.restart();
    }
    for (const name of ["game", "seat", "level", "simulations"]) this[name].value = kept[name] ?? "";
    for (const name of ["follow", "showsSearch"]) this[name].checked = kept[name];
    this.offerOpponents(kept.opponent);
    Object.assign(this, { pinned: kept.pinned, seed: kept.seed });
    this.go(kept.moves);
  }

  keep() {
    const values = ["game", "opponent", "seat", "level", "simulations"].map((name) => [name, this[name].value]);
    const { moves, seed, pinned, follow, showsSearch } = this;
    remember("play", { ...Object.fromEntries(values), moves, seed, pinned, follow: follow.checked, showsSearch: showsSearch.checked });
  }

  // Without `chosen`, the newest run. One that is chosen stays, even if it is gone.
  offerOpponents(chosen) {
    const names = this.runs.filter((run) => Object.hasOwn(run.behaviors, this.game.value)).map((run) => run.name);
    const gone = chosen && !names.includes(chosen) ? [[chosen, `${chosen} (gone)`]] : [];
    offer(this.opponent, [...gone, ...names.toSorted().map((name) => [name, name]), ["", "plain search (UCT)"]]);
    this.opponent.value = chosen ?? names[0] ?? "";
  }

  opponentRun() {
    return this.runs.find((run) => run.name === this.opponent.value && Object.hasOwn(run.behaviors, this.game.value));
  }

  isOpponentGone() {
    return Boolean(this.opponent.value) && !this.opponentRun();
  }

  restart() {
    Object.assign(this, { pinned: null, position: null, cursor: null, seed: Math.floor(Math.random() * 2 ** 31) });
    for (const part of [this.board, this.thought, this.notice]) fill(part);
    this.go([]);
  }

  undo() {
    if (this.position?.undo_to != null) this.go(this.moves.slice(0, this.position.undo_to));
  }

  // Shows the position after `moves`, thinks about it, and answers if it is the opponent's turn.
  async go(moves) {
    const turn = ++this.turn;
    const form = { game: this.game.value, run: this.opponent.value || null, moves, seat: Number(this.seat.value), seed: this.seed };
    Object.assign(this, { moves, isOurs: false, selected: null, search: null, failure: null });
    this.keep();
    this.follow.disabled = !this.opponent.value;
    // Only a run's best model has levels, and each brings its own number of simulations.
    this.level.disabled = !this.opponent.value || this.follow.checked;
    const level = (!this.level.disabled && this.level.value) || null;
    this.simulations.disabled = Boolean(level);
    this.board.dataset.state = "waiting";
    if (!this.position) this.say("Setting up…", true);
    try {
      if (this.isOpponentGone()) {
        throw Object.assign(new Error(`The run ${form.run} is gone. Choose another opponent for a new game.`), { answer: {} });
      }
      const position = await ask("position", form);
      if (turn !== this.turn) return;
      this.position = position;
      this.isOurs = position.to_play === position.seat;
      this.seat.disabled = position.players === 1;
      this.simulations.disabled ||= position.has_secrets;
      this.draw();
      if (position.outcome || !this.showsSearch.checked) fill(this.thought);
      if (position.outcome || (this.isOurs && !this.showsSearch.checked)) return;
      const options = { simulations: Number(this.simulations.value), level, follow: this.follow.checked, pinned: this.pinned };
      const thought = await ask("think", { ...form, ...options });
      if (turn !== this.turn) return;
      if (!options.follow) this.pin(thought);
      this.search = this.showsSearch.checked ? thought.search : null;
      this.draw();
      fill(this.thought, this.describe(thought, options.follow));
      if (this.isOurs) return;
      if (this.search) await pause(THOUGHT_SHOWN_MILLISECONDS);
      if (turn === this.turn) this.go([...moves, thought.action]);
    } catch (error) {
      if (turn !== this.turn) return;
      this.failure = { answer: error.answer, written: this.opponentRun()?.written };
      this.isOurs = false;
      this.board.dataset.state = "waiting";
      fill(this.thought);
      this.say(problem(error));
    }
  }

  // A game keeps the best model that it began with, for as long as the server has it.
  pin({ pinned, step }) {
    if (this.pinned && pinned !== this.pinned) {
      fill(this.notice, `The model that this game began with is gone. It goes on against the run's best, from step ${step?.toLocaleString("en")}.`);
    }
    this.pinned = pinned;
    this.keep();
  }

  say(words, isBusy = false) {
    fill(this.status, words).ariaBusy = String(isBusy);
  }

  draw() {
    const { position, search, selected } = this;
    const { seat, outcome } = position;
    const words = outcome ? verdictOf(position) : position.to_play === seat ? "Your move" : "Thinking…";
    const isText = position.text != null;
    this.board.dataset.state = outcome ? "over" : this.isOurs ? "ours" : "waiting";
    this.board.classList.toggle("text", isText);
    this.board.ariaLabel = isText ? "The game" : GRID_KEYS;
    if (isText) {
      this.say(position.players > 1 && this.isOurs ? `${words}, as player ${seat}` : words);
      this.board.removeAttribute("aria-activedescendant");
      return fill(this.board, drawGrid(position), h("div", { class: "controls" }, this.isOurs && position.legal.map((move) => this.button(move))));
    }
    this.say([!outcome && h("i", { class: `swatch owner${position.to_play + 1}` }), words]);
    const cursor = (this.cursor ??= (position.stones_fall ? 0 : Math.floor(position.rows / 2) * position.columns) + Math.floor(position.columns / 2));
    this.board.setAttribute("aria-activedescendant", `cell-${cursor}`);
    fill(this.board, drawGrid(position, { search, selected, cursor, onCell: (cell) => this.choose(cell) }));
  }

  button(move) {
    return h("button", { class: "move", disabled: !this.isOurs, onclick: () => this.isOurs && this.go([...this.moves, move.action]) }, move.name);
  }

  press(event) {
    const way = CURSOR_MOVES[event.key];
    if (this.position?.text != null) {
      const move = way && this.isOurs && this.position.legal.find((each) => `arrow${each.name}` === event.key.toLowerCase());
      if (move) event.preventDefault(), this.board.focus(), this.go([...this.moves, move.action]);
      return;
    }
    if (!this.position || this.failure || !(way || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    if (!way) return this.choose(this.cursor);
    const { rows, columns, stones_fall: stonesFall } = this.position;
    const within = (value, count) => Math.max(0, Math.min(count - 1, value));
    const row = stonesFall ? 0 : within(Math.floor(this.cursor / columns) + way[0], rows);
    this.cursor = row * columns + within((this.cursor % columns) + way[1], columns);
    this.draw();
  }

  choose(cell) {
    if (!this.isOurs) return;
    const { legal, columns, stones_fall: stonesFall } = this.position;
    const move = legal.find((each) =>
      stonesFall ? each.to % columns === cell % columns : each.to === cell && each.from === this.selected);
    if (move) return this.go([...this.moves, move.action]);
    this.selected = legal.some((each) => each.from === cell) ? cell : null;
    this.draw();
  }

  describe({ step, search }, isLatest) {
    const untrained = this.position.has_secrets ? "Random moves, since a search would see your cards" : "Plain search";
    const who = step == null ? untrained : `The ${isLatest ? "latest" : "best"} model, from step ${step.toLocaleString("en")}`;
    if (!this.search) return card(who);
    const rows = search.moves.slice(0, 7).map((move) => [this.button(move), move.visits, `${Math.round(100 * move.prior)} %`, signed(move.value)]);
    return card(who,
      h("p", null, h("b", null, signed(search.value)), ` for ${this.isOurs ? "you" : "your opponent"}${search.is_solved ? ", for certain" : ""}`),
      table(["Move", "Visits", "Prior", "Value"], rows),
      h("p", { class: "soft" }, `Principal line${this.position.text == null ? ", numbered on the board" : ""}: ${search.line.map((move) => move.name).join(" ")}`));
  }
}
