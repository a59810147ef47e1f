// A board game against a run's model, or against plain search.
"use strict";

const THOUGHT_SHOWN_MILLISECONDS = 700;

class PlayPage {
  constructor(element) {
    const restart = () => this.restart();
    const check = (label, input) => h("label", { class: "check" }, input, label);
    this.game = h("select", { onchange: () => (this.offerOpponents(true), this.restart()) });
    this.opponent = h("select", { onchange: restart });
    this.seat = offer(h("select", { onchange: restart }), [[0, "first"], [1, "second"]]);
    this.simulations = offer(h("select"), [600, 20, 100, 3000, 10000].sort((a, b) => a - b).map((n) => [n, n.toLocaleString("en")]));
    this.simulations.value = 600;
    this.follow = h("input", { type: "checkbox", onchange: () => this.go(this.moves) });
    this.showsSearch = h("input", { type: "checkbox", checked: true, onchange: () => this.go(this.moves) });
    this.status = h("h2", { role: "status" });
    this.board = h("div", { class: "board" });
    this.thought = h("div", { class: "thought" });
    this.turn = 0;
    const controls = h("div", { class: "controls" },
      field("Game", this.game), field("Opponent", this.opponent), field("You move", this.seat), field("Simulations", this.simulations),
      check("Follow the run as it trains", this.follow), check("Show the search", this.showsSearch),
      h("button", { onclick: () => this.undo() }, "Undo"), h("button", { class: "primary", onclick: restart }, "New game"));
    fill(element, card(null, this.status, this.board), h("div", { class: "stack" }, card(null, controls), this.thought));
  }

  update({ games, runs }) {
    this.runs = runs;
    const isNew = !this.moves;
    offer(this.game, games.map((name) => [name, name]));
    if (isNew) this.game.value = runs.flatMap((run) => Object.keys(run.behaviors)).find((name) => games.includes(name)) ?? "connect-four";
    this.offerOpponents(isNew);
    if (isNew) this.restart();
  }

  offerOpponents(takesNewest) {
    const names = this.runs.filter((run) => Object.hasOwn(run.behaviors, this.game.value)).map((run) => run.name);
    offer(this.opponent, [...names.toSorted().map((name) => [name, name]), ["", "plain search (UCT)"]]);
    if (takesNewest) this.opponent.value = names[0] ?? "";
  }

  restart() {
    this.pinned = null;
    this.follow.disabled = !this.opponent.value;
    this.go([]);
  }

  undo() {
    // The built-in games alternate, so the last position with our seat to move is one or two back.
    const length = this.moves.length - (this.moves.length % 2 === Number(this.seat.value) ? 2 : 1);
    if (length >= 0) this.go(this.moves.slice(0, length));
  }

  // Shows the position after `moves`, thinks about it, and answers if it is the opponent's turn.
  async go(moves) {
    const turn = ++this.turn;
    const form = { game: this.game.value, run: this.opponent.value || null, moves };
    Object.assign(this, { moves, isOurs: false, selected: null, search: null });
    this.board.dataset.state = "waiting";
    if (!this.position) fill(this.status, "Setting up…");
    try {
      const position = await ask("position", form);
      if (turn !== this.turn) return;
      this.position = position;
      this.isOurs = position.to_play === Number(this.seat.value);
      this.draw();
      if (position.outcome || !this.showsSearch.checked) fill(this.thought);
      if (position.outcome || (this.isOurs && !this.showsSearch.checked)) return;
      const options = { simulations: Number(this.simulations.value), follow: this.follow.checked, pinned: this.pinned };
      const thought = await ask("think", { ...form, ...options });
      if (turn !== this.turn) return;
      this.pinned = thought.pinned;
      this.search = this.showsSearch.checked ? thought.search : null;
      this.draw();
      fill(this.thought, this.describe(thought));
      if (this.isOurs) return;
      if (this.search) await pause(THOUGHT_SHOWN_MILLISECONDS);
      if (turn === this.turn) this.go([...moves, thought.action]);
    } catch (error) {
      if (turn === this.turn) fill(this.status, problem(error));
    }
  }

  draw() {
    const { position, search, selected } = this;
    const seat = Number(this.seat.value);
    const lead = position.outcome && position.outcome[seat] - position.outcome[1 - seat];
    const words = position.outcome ? (lead > 0 ? "You win" : lead < 0 ? "You lose" : "A draw") : this.isOurs ? "Your move" : "Thinking…";
    fill(this.status, !position.outcome && h("i", { class: `swatch owner${position.to_play + 1}` }), words);
    fill(this.board, drawGrid(position, { search, selected, onCell: (cell) => this.choose(cell) }));
    this.board.dataset.state = position.outcome ? "over" : this.isOurs ? "ours" : "waiting";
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

  describe({ step, search }) {
    const who = step == null ? "Plain search" : `The ${this.follow.checked ? "latest" : "best"} model, from step ${step.toLocaleString("en")}`;
    if (!this.search) return card(who);
    const play = (move) => h("button", { class: "move", disabled: !this.isOurs, onclick: () => this.isOurs && this.go([...this.moves, move.action]) }, move.name);
    const rows = search.moves.slice(0, 7).map((move) => [play(move), move.visits, `${Math.round(100 * move.prior)} %`, signed(move.value)]);
    return card(who,
      h("p", null, h("b", null, signed(search.value)), ` for ${this.isOurs ? "you" : "your opponent"}${search.is_solved ? ", for certain" : ""}`),
      table(["Move", "Visits", "Prior", "Value"], rows),
      h("p", { class: "soft" }, `Principal line, numbered on the board: ${search.line.map((move) => move.name).join(" ")}`));
  }
}
