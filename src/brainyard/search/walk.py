"""The compiled passes over many trees: descend to leaves, grow them, back their values up, and read out.

A node's edges, one per legal action, lie side by side and carry all that a choice needs. Values and
rewards have one entry per seat. A chance node's edges are its outcomes, with their probabilities as
priors, and its player is the one who moved last. The passes share a file because numba's cache watches
only one.
"""

import math

import numpy as np
from numpy import ndarray, record

from brainyard.core.system.kernels import inner_kernel, leaf_kernel
from brainyard.games.chance import GOLDEN

NOWHERE = -1
PUCT, GUMBEL, UCT = range(3)
WIN = 1.0
_TINY = 1e-30
_MIN_SPREAD = 1e-8
# The variance between a chance node's outcomes, as a multiple of that of the network's error.
LUCK_PER_ERROR = 16.0


def _record_type(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# A `rule`, `tree`, `node` or `edge` is one record of the type with that name.
NODE = _record_type(
    first_edge="i4",
    n_edges="i4",
    parent="i4",
    edge="i4",  # the parent's edge that leads here
    player="i2",
    is_chance="i2",
    visits="i4",
    estimate="f4",  # the network's own value, for the player to move
    proof="i4",  # moves to the end if the result is certain, else NOWHERE
)
EDGE = _record_type(
    action="i4",
    child="i4",
    visits="i4",
    pending="i2",  # descents that wait for their leaf's value
    is_solved="i2",
    prior="f4",
    q="f4",  # for the player who chooses
)
TREE = _record_type(root="i4", next_node="i4", next_edge="i4", started="i4", low="f4", high="f4")
RULE = _record_type(
    **dict.fromkeys(("method", "n_actions", "simulations", "leaves_per_call", "by_siblings", "solve"), "i4"),
    **dict.fromkeys(("discount", "c_puct", "c_base", "c_visit", "c_scale", "c_uct"), "f4"),
)
MEAN, REWARD, ESTIMATE = range(3)  # the rows of `values[node]`; only a world with chance has the last
LEAF, PARENT, ACTION, MOVER, BY_CHANCE = range(5)  # the rows of `leaves`


@inner_kernel
def _is_lost(edge: record) -> bool:
    return bool(edge.is_solved and edge.q <= -WIN)


@inner_kernel
def _q_or(edge: record, fallback: np.float32) -> np.float32:
    """An edge's value, or `fallback` if it has none. By arithmetic, since a branch is hard to predict."""
    is_visited = np.float32(min(edge.visits, 1))
    return np.float32(is_visited * edge.q + (np.float32(1) - is_visited) * fallback)


@inner_kernel
def _choose_by_puct(rule: record, tree: record, node: record, edges: ndarray, value: np.float32) -> int:
    first, end = node.first_edge, node.first_edge + node.n_edges
    low, high, unvisited = tree.low, tree.high, value
    if rule.by_siblings:
        low = high = value
        for index in range(first, end):
            q = _q_or(edges[index], value)
            low, high = min(low, q), max(high, q)
        unvisited = low
    scale = np.float32(1) / max(high - low, np.float32(_MIN_SPREAD))
    visits = np.float32(node.visits)
    growth = (visits + np.float32(1)) / rule.c_base
    # log(1 + x) by its series while that is exact in float32, which is cheaper than the call.
    bonus = growth * (np.float32(1) - growth * (np.float32(1 / 2) - growth * np.float32(1 / 3)))
    weight = math.sqrt(visits) * (rule.c_puct + (bonus if growth < 0.02 else math.log1p(growth)))
    best, best_score = first, np.float32(-np.inf)
    for index in range(first, end):
        edge = edges[index]
        worth = (_q_or(edge, unvisited) - low) * scale
        if edge.pending:  # a descent under way counts as a loss, which steers the next one elsewhere
            worth *= np.float32(edge.visits) / np.float32(edge.visits + edge.pending)
        score = worth + weight * edge.prior / np.float32(1 + edge.visits + edge.pending)
        if not _is_lost(edge):
            best, best_score = best + (score > best_score) * (index - best), max(best_score, score)
    return int(best)


@inner_kernel
def _choose_by_uct(rule: record, node: record, edges: ndarray) -> int:
    log_visits = math.log(node.visits)
    best, best_score = node.first_edge, -np.inf
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge = edges[index]
        tried = edge.visits + edge.pending
        # Untried moves come first, in the order of their priors.
        score = edge.q + rule.c_uct * math.sqrt(log_visits / tried) if tried else 1e6 + edge.prior
        if score > best_score:
            best, best_score = index, score
    return int(best)


@inner_kernel
def _choose_by_chance(node: record, edges: ndarray) -> int:
    """The outcome whose visits lag furthest behind its probability. Their order varies from node to node."""
    offset = abs(np.float64(node.estimate)) * 4093 % 1
    best, best_score = node.first_edge, -np.inf
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge, offset = edges[index], (offset + GOLDEN) % 1
        score = edge.prior / (edge.visits + edge.pending + 1 - offset)
        if score > best_score:
            best, best_score = index, score
    return int(best)


@inner_kernel
def _expected_value(node: record, edges: ndarray, values: ndarray, estimate: float, seat: int) -> float:
    """A chance node's: exact over its outcomes once all are tried, and until then near the `estimate`.

    A plain mean of a few outcomes would be mostly luck, and drown the small differences between moves.
    """
    tried, mass, total = 0, 0.0, 0.0
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge = edges[index]
        if edge.visits:
            worth = values[edge.child, REWARD, seat] + values[edge.child, MEAN, seat]
            tried, mass, total = tried + 1, mass + edge.prior, total + edge.prior * worth
    trust = tried / (tried + LUCK_PER_ERROR * max(0.0, 1 - mass))
    return estimate + trust * (total / mass - estimate)


@inner_kernel
def _back_up_chance(
    rule: record, nodes: ndarray, edges: ndarray, values: ndarray, child: np.int64, returns: ndarray
) -> None:
    """From a child to its chance node. `returns` becomes what moves the means above by as much."""
    above = nodes[child].parent
    node = nodes[above]
    for seat in range(values.shape[2]):
        before = values[above, MEAN, seat]
        if rule.method == UCT:  # its estimate is one playout, and no better than any other
            after = before + (values[child, REWARD, seat] + returns[seat] - before) / node.visits
        else:
            after = _expected_value(node, edges, values, values[above, ESTIMATE, seat], seat)
        values[above, MEAN, seat], returns[seat] = after, before + node.visits * (after - before)


@inner_kernel
def _gumbel_terms(rule: record, tree: record, node: record, edges: ndarray) -> tuple[float, float, float]:
    """(mixed, top, scale): sigma(q) is `(q - top) * scale`, with `mixed` as the q of unvisited edges."""
    visits, most, weights, weighted, low, high = 0, 0, 0.0, 0.0, np.inf, -np.inf
    has_unvisited = False
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge = edges[index]
        if edge.visits:
            visits, most = visits + edge.visits, max(most, edge.visits)
            weights, weighted = weights + edge.prior, weighted + np.float64(edge.prior) * edge.q
            low, high = min(low, edge.q), max(high, edge.q)
        else:
            has_unvisited = True
    mixed = (node.estimate + visits * weighted / weights) / (visits + 1) if visits else node.estimate
    top = max(high, mixed) if has_unvisited else high
    if has_unvisited or node.n_edges < rule.n_actions:  # as in mctx, illegal actions widen the range too
        low, high = min(low, mixed), max(high, mixed)
    spread = high - low if rule.by_siblings else tree.high - tree.low
    return mixed, top, (rule.c_visit + most) * rule.c_scale / max(spread, _MIN_SPREAD)


@inner_kernel
def _improve_policy(rule: record, tree: record, node: record, edges: ndarray, policy: ndarray) -> None:
    """softmax(logits + sigma(q)), by edge."""
    mixed, top, scale = _gumbel_terms(rule, tree, node, edges)
    total, unvisited = 0.0, math.exp(min(0.0, mixed - top) * scale)
    for slot in range(node.n_edges):
        edge = edges[node.first_edge + slot]
        policy[slot] = edge.prior * (math.exp((edge.q - top) * scale) if edge.visits else unvisited)
        total += policy[slot]
    for slot in range(node.n_edges):
        policy[slot] /= total


@inner_kernel
def _choose_by_gumbel(rule: record, tree: record, node: record, edges: ndarray, scratch: ndarray) -> int:
    """Below the root: the edge whose share of visits lags furthest behind the improved policy."""
    _improve_policy(rule, tree, node, edges, scratch)
    best, best_score = node.first_edge, -np.inf
    for slot in range(node.n_edges):
        edge = edges[node.first_edge + slot]
        score = scratch[slot] - (edge.visits + edge.pending) / node.visits
        if score > best_score and not _is_lost(edge):
            best, best_score = node.first_edge + slot, score
    return int(best)


@inner_kernel
def _choose_by_halving(
    rule: record, tree: record, node: record, edges: ndarray, noise: ndarray, due_visits: int
) -> int:
    """At the root: the best of the candidates that are due a visit in this round of sequential halving."""
    mixed, top, scale = _gumbel_terms(rule, tree, node, edges)
    best, best_score = node.first_edge, -np.inf
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge = edges[index]
        if edge.visits + edge.pending == due_visits:
            sigma = ((edge.q if edge.visits else mixed) - top) * scale
            score = noise[edge.action] + math.log(edge.prior) + sigma
            if score > best_score:
                best, best_score = index, score
    return int(best)


@inner_kernel
def _best_proof(tree: record, node: record, nodes: ndarray, edges: ndarray, values: ndarray) -> int:
    """The edge that settles a node, if any: the quickest win, else the best and longest of all.

    A player with nothing to gain picks what is worst for the root's mover, so a proved win is forced.
    """
    best, best_rank, has_open = NOWHERE, (np.float64(-np.inf), np.float64(0), np.int64(0)), False
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge, seat = edges[index], nodes[tree.root].player
        if not edge.is_solved:
            has_open = True
            continue
        harm = -np.float64(values[edge.child, REWARD, seat] + values[edge.child, MEAN, seat])
        moves = np.int64(nodes[edge.child].proof)
        rank = (np.float64(edge.q), harm, -moves if edge.q >= WIN else moves)
        if rank > best_rank:
            best, best_rank = index, rank
    return best if best_rank[0] >= WIN or not has_open else NOWHERE


@inner_kernel
def _back_up(
    rule: record,
    tree: record,
    nodes: ndarray,
    edges: ndarray,
    values: ndarray,
    leaf: np.int64,
    returns: ndarray,
) -> None:
    seats = values.shape[2]
    for seat in range(seats):
        returns[seat] = values[leaf, MEAN, seat]
    nodes[leaf].visits += 1
    child = leaf
    while child != tree.root:
        above = nodes[child].parent
        node, edge = nodes[above], edges[nodes[child].edge]
        node.visits += 1
        edge.visits += 1
        edge.pending -= 1
        if node.is_chance:
            _back_up_chance(rule, nodes, edges, values, np.int64(child), returns)
            child = above
            continue
        edge.q = values[child, REWARD, node.player] + rule.discount * values[child, MEAN, node.player]
        tree.low, tree.high = min(tree.low, edge.q), max(tree.high, edge.q)
        if rule.solve and nodes[child].proof != NOWHERE and not edge.is_solved:
            edge.is_solved = 1
            proving = _best_proof(tree, node, nodes, edges, values)
            if proving != NOWHERE:
                below = edges[proving].child
                node.proof = nodes[below].proof + 1
                for seat in range(seats):
                    exact = values[below, REWARD, seat] + rule.discount * values[below, MEAN, seat]
                    values[above, MEAN, seat] = exact
        share = np.float32(1) / np.float32(node.visits)
        for seat in range(seats):
            if node.proof == NOWHERE:
                returns[seat] = values[child, REWARD, seat] + rule.discount * returns[seat]
                values[above, MEAN, seat] += (returns[seat] - values[above, MEAN, seat]) * share
            else:
                returns[seat] = values[above, MEAN, seat]
        child = above


@inner_kernel
def _descend(
    rule: record, tree: record, nodes: ndarray, edges: ndarray, values: ndarray, noise: ndarray,
    schedule: ndarray, scratch: ndarray,
) -> tuple[int, int]:  # fmt: skip
    """From the root to an edge that is unvisited or solved: its node and its index."""
    at = np.int64(tree.root)
    while True:
        node = nodes[at]
        if node.proof != NOWHERE:  # only a root is ever left once it is solved
            index = _best_proof(tree, node, nodes, edges, values)
        elif node.is_chance:
            index = _choose_by_chance(node, edges)
        elif rule.method == PUCT:
            index = _choose_by_puct(rule, tree, node, edges, values[at, MEAN, node.player])
        elif rule.method == UCT:
            index = _choose_by_uct(rule, node, edges)
        elif at == tree.root:
            due = schedule[min(node.n_edges, len(schedule)) - 1, tree.started]
            index = _choose_by_halving(rule, tree, node, edges, noise, due)
        else:
            index = _choose_by_gumbel(rule, tree, node, edges, scratch)
        edge = edges[index]
        edge.pending += 1
        if not edge.visits or nodes[edge.child].proof != NOWHERE:
            return int(at), index
        at = np.int64(edge.child)


@inner_kernel
def _gather(
    rule: record, tree: record, nodes: ndarray, edges: ndarray, values: ndarray, noise: ndarray,
    schedule: ndarray, scratch: ndarray, collisions: ndarray, leaves: ndarray, count: np.int64,
) -> np.int64:  # fmt: skip
    """Add one tree's next leaves to the `count` in `leaves`, and give the new count."""
    end, collided = count + rule.leaves_per_call, 0
    while tree.started < rule.simulations and count < end:
        at, index = _descend(rule, tree, nodes, edges, values, noise, schedule, scratch)
        edge = edges[index]
        if edge.visits:  # its value is known, so no network is needed
            _back_up(rule, tree, nodes, edges, values, np.int64(edge.child), scratch)
        elif edge.child == NOWHERE:
            edge.child = tree.next_node
            tree.next_node += 1
            nodes[edge.child].parent, nodes[edge.child].edge = at, index
            leaves[LEAF, count], leaves[PARENT, count] = edge.child, at
            leaves[ACTION, count], leaves[MOVER, count] = edge.action, nodes[at].player
            leaves[BY_CHANCE, count] = nodes[at].is_chance
            count += 1
        else:
            # This leaf is already waiting. The descent stays pending for now, to turn the next one away.
            collisions[collided] = edge.child
            collided += 1
            if collided == len(collisions) or rule.method == GUMBEL:
                break
            continue
        tree.started += 1
    for collision in range(collided):
        above = collisions[collision]
        while above != tree.root:
            edges[nodes[above].edge].pending -= 1
            above = nodes[above].parent
    return count


@inner_kernel
def _add_edges(tree: record, node: record, edges: ndarray, legal: ndarray, logits: ndarray) -> bool:
    top, total = np.float32(-np.inf), np.float32(0)
    for action in range(len(logits)):
        if legal[action]:
            top = max(top, logits[action])
    first = end = np.int64(tree.next_edge)
    for action in range(len(logits)):
        if legal[action]:
            edge = edges[end]
            edge.action, edge.child, edge.visits, edge.pending = action, NOWHERE, 0, 0
            edge.is_solved, edge.q, edge.prior = 0, 0, math.exp(logits[action] - top)
            total, end = total + edge.prior, end + 1
    for index in range(first, end):
        edges[index].prior = max(edges[index].prior / total, np.float32(_TINY))
    node.first_edge, node.n_edges, tree.next_edge = first, end - first, end
    return bool(total >= 1)


@inner_kernel
def _add_outcomes(tree: record, node: record, edges: ndarray, numbers: ndarray, chances: ndarray) -> None:
    first = end = np.int64(tree.next_edge)
    for slot in range(len(chances)):
        if chances[slot] > 0:
            edge = edges[end]
            edge.action, edge.child, edge.visits, edge.pending = numbers[slot], NOWHERE, 0, 0
            edge.is_solved, edge.q, edge.prior = 0, 0, chances[slot]
            end += 1
    node.first_edge, node.n_edges, tree.next_edge = first, end - first, end


@inner_kernel
def _keep_estimate(rule: record, nodes: ndarray, values: ndarray, leaf: np.int64) -> None:
    """A new chance node's. Networks value only the first of a run of them, so the others inherit that."""
    above = nodes[leaf].parent
    for seat in range(values.shape[2]):
        if nodes[above].is_chance and rule.method != UCT:
            values[leaf, MEAN, seat] = values[above, ESTIMATE, seat] - values[leaf, REWARD, seat]
        values[leaf, ESTIMATE, seat] = values[leaf, MEAN, seat]


@inner_kernel
def _copy_row(source: ndarray, target: ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@leaf_kernel
def advance(
    rules: ndarray, trees: ndarray, nodes: ndarray, edges: ndarray, values: ndarray, states: ndarray,
    noise: ndarray, schedule: ndarray, scratch: ndarray, collisions: ndarray, parent_states: ndarray,
    gathers: bool, leaves: ndarray, grown: ndarray, count: int, new_states: ndarray, to_play: ndarray,
    legal: ndarray, logits: ndarray, estimates: ndarray, rewards: ndarray, is_over: ndarray,
    outcomes: ndarray, chances: ndarray,
) -> int:  # fmt: skip
    """One round: grow the `count` leaves in `grown` and back their values up, then gather the next `leaves`.

    Gives their number, or NOWHERE if an evaluation is missing or not finite. It is one call, and goes tree
    by tree, so that the GIL changes hands once and each tree is fetched from memory once.
    States are rows of bytes.
    """
    rule, seats = rules[0], values.shape[2]
    row = gathered = np.int64(0)
    if min(len(new_states), len(to_play), len(logits), len(estimates), len(rewards)) < count:
        return NOWHERE
    for number in range(len(trees)):
        tree = trees[number]
        while row < count and grown[LEAF, row] < tree.next_node:
            leaf = grown[LEAF, row]
            node = nodes[leaf]
            node.first_edge, node.n_edges, node.player, node.visits = 0, 0, to_play[row] % seats, 0
            node.proof = 0 if is_over[row] else NOWHERE
            node.is_chance = row < len(chances) and chances[row, 0] > 0
            for offset in range(seats):
                value = 0 if is_over[row] else estimates[row, offset]
                if not math.isfinite(value + rewards[row, offset]):
                    return NOWHERE
                seat, paid = node.player + offset, offset if is_over[row] else grown[MOVER, row] + offset
                values[leaf, MEAN, seat if seat < seats else seat - seats] = value
                values[leaf, REWARD, paid if paid < seats else paid - seats] = rewards[row, offset]
            if node.is_chance:
                _keep_estimate(rule, nodes, values, leaf)
                _add_outcomes(tree, node, edges, outcomes[row], chances[row])
            node.estimate = values[leaf, MEAN, node.player]
            if not (node.is_chance or is_over[row] or _add_edges(tree, node, edges, legal[row], logits[row])):
                return NOWHERE
            if leaf == tree.root:
                tree.low, tree.high = min(tree.low, node.estimate), max(tree.high, node.estimate)
            _copy_row(new_states[row], states[leaf])
            _back_up(rule, tree, nodes, edges, values, leaf, scratch)
            row += 1
        if gathers:
            gathered = _gather(
                rule, tree, nodes, edges, values, noise[number], schedule, scratch, collisions, leaves,
                gathered,
            )  # fmt: skip
    for index in range(gathered):
        _copy_row(states[leaves[PARENT, index]], parent_states[index])
    return int(gathered)


@leaf_kernel
def mix_priors(trees: ndarray, nodes: ndarray, edges: ndarray, noise: ndarray, fraction: float) -> None:
    """Blend each root's priors with its row of `noise`, scaled to sum to 1 over the legal actions."""
    for number in range(len(trees)):
        root, total = nodes[trees[number].root], _TINY
        for index in range(root.first_edge, root.first_edge + root.n_edges):
            total += noise[number, edges[index].action]
        for index in range(root.first_edge, root.first_edge + root.n_edges):
            edge = edges[index]
            edge.prior += fraction * (noise[number, edge.action] / total - edge.prior)


@inner_kernel
def _most_visited(tree: record, node: record, nodes: ndarray, edges: ndarray, values: ndarray) -> int:
    if node.proof != NOWHERE:
        return _best_proof(tree, node, nodes, edges, values)
    best, best_visits, best_q = NOWHERE, -1, -np.inf
    for index in range(node.first_edge, node.first_edge + node.n_edges):
        edge = edges[index]
        worth = edge.q if edge.visits else edge.prior
        is_ahead = edge.visits > best_visits or (edge.visits == best_visits and worth > best_q)
        if is_ahead and not _is_lost(edge):
            best, best_visits, best_q = index, edge.visits, worth
    return best


@leaf_kernel
def read_out(
    rules: ndarray, trees: ndarray, nodes: ndarray, edges: ndarray, values: ndarray, noise: ndarray,
    scratch: ndarray, visits: ndarray, priors: ndarray, q_values: ndarray, policy: ndarray,
    best_values: ndarray, lines: ndarray,
) -> None:  # fmt: skip
    """Each root's statistics, by action. A line starts with the action that the search chooses."""
    rule = rules[0]
    for number in range(len(trees)):
        tree = trees[number]
        root = nodes[tree.root]
        chosen = best = _most_visited(tree, root, nodes, edges, values)
        if rule.method == GUMBEL:
            _improve_policy(rule, tree, root, edges, scratch)
        total, top, top_noisy = 0.0, -np.inf, -np.inf
        for slot in range(root.n_edges):
            edge = edges[root.first_edge + slot]
            visits[number, edge.action], priors[number, edge.action] = edge.visits, edge.prior
            if edge.visits:
                q_values[number, edge.action] = edge.q
            if root.proof == NOWHERE:
                is_sound = not _is_lost(edge)
            else:
                is_sound = edge.is_solved and edge.q == edges[best].q
            if is_sound:
                weight = scratch[slot] if rule.method == GUMBEL else edge.visits
                policy[number, edge.action] = weight + _TINY
                total += policy[number, edge.action]
            if is_sound and rule.method == GUMBEL and root.proof == NOWHERE:
                score = math.log(scratch[slot] + 1e-300)
                if edge.visits == edges[chosen].visits and score + noise[number, edge.action] > top_noisy:
                    chosen, top_noisy = root.first_edge + slot, score + noise[number, edge.action]
                if edge.visits and score > top:
                    best, top = root.first_edge + slot, score
        for action in range(policy.shape[1]):
            policy[number, action] /= total
        below = edges[best].child
        for seat in range(values.shape[2]):
            best_values[number, seat] = (
                values[below, REWARD, seat] + rule.discount * values[below, MEAN, seat]
                if edges[best].visits
                else values[tree.root, MEAN, seat]
            )
        for depth in range(lines.shape[1]):
            lines[number, depth] = edges[chosen].action
            if not edges[chosen].visits or nodes[edges[chosen].child].is_chance:
                break
            chosen = _most_visited(tree, nodes[edges[chosen].child], nodes, edges, values)
            if chosen == NOWHERE or not edges[chosen].visits:
                break


@leaf_kernel
def copy_subtree(
    nodes: ndarray, edges: ndarray, top: int, to_nodes: ndarray, to_edges: ndarray, first_node: int,
    first_edge: int, order: ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Copy `top` and all below it, breadth first. Gives the counts; `order` gets each node's old place."""
    order[0], to_nodes[first_node] = top, nodes[top]
    done, n_nodes, n_edges = 0, 1, 0
    while done < n_nodes:
        old = nodes[order[done]]
        to_nodes[first_node + done].first_edge = first_edge + n_edges
        for index in range(old.first_edge, old.first_edge + old.n_edges):
            place, child = first_edge + n_edges, edges[index].child
            to_edges[place] = edges[index]
            if child != NOWHERE:
                order[n_nodes], to_nodes[first_node + n_nodes] = child, nodes[child]
                moved = to_nodes[first_node + n_nodes]
                moved.parent, moved.edge = first_node + done, place
                to_edges[place].child = first_node + n_nodes
                n_nodes += 1
            n_edges += 1
        done += 1
    return n_nodes, n_edges
