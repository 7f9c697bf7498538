"""The ring, its windows and the samplers, against plain lists."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from dqn_jax import Config, build
from dqn_jax.replay import samplers, sum_tree, windows
from dqn_jax.replay.ring import Ring
from dqn_jax.structs import Spec

DISCOUNT = 0.9


def fixed(n_step):
    return windows.Returns(n_step, lambda _: n_step, DISCOUNT)


def script(num_envs, count, seed):
    """Slots in the order of writing. A frame is (environment, episode, time); endings are random."""
    random, slots = np.random.default_rng(seed), []
    for i in range(count):
        before = slots[i - num_envs] if i >= num_envs else {"last": True, "frame": (0, -1, 0)}
        _, episode, time = before["frame"]
        episode, time = (episode + 1, 0) if before["last"] else (episode, time + 1)
        terminal = time > 0 and random.random() < 0.2
        last = time == 7 or (terminal and random.random() < 0.5)
        slots.append(
            {
                "frame": (i % num_envs, episode, time),
                "action": random.integers(9),
                "reward": random.normal(),
                "terminal": terminal,
                "last": last,
            }
        )
    return slots


def stack_of(slot, size):
    env, episode, time = slot["frame"]
    return [x for back in reversed(range(size)) for x in (env, episode, max(0, time - back))]


def transition_of(slots, start, num_envs, n_step):
    """Action, return, discount and the index of the end."""
    total, discount, here = 0.0, 1.0, start
    for _ in range(n_step):
        here += num_envs
        total += discount * slots[here]["reward"]
        discount *= 0 if slots[here]["terminal"] else DISCOUNT
        if slots[here]["terminal"] or slots[here]["last"]:
            break
    return slots[start + num_envs]["action"], total, discount, here


def replay(window, sampler, slots, group):
    """Yields the count, the ring and the sampler's state after each group's write."""

    def as_arrays(part):
        kinds = {"frame": np.uint8, "action": np.int32, "reward": np.float32, "terminal": bool}
        return windows.Slot(*(np.array([slot[name] for slot in part], kind) for name, kind in kinds.items()))

    @jax.jit
    def write(ring, state, part):
        ring = window.frames.ring.store(ring, part, part.frame[:, 2] == 0)
        return ring, sampler.admit(state, ring, group)

    ring, state = window.frames.ring.init(as_arrays(slots[:1])), sampler.init()
    for count in range(group, len(slots) + 1, group):
        ring, state = write(ring, state, as_arrays(slots[count - group : count]))
        yield count, ring, state


def usable(slots, count, window):
    """Ring index → the slot there, for the slots whose whole window is held."""
    ring = window.frames.ring
    oldest = max(0, count - ring.capacity + (window.frames.stack - 1) * ring.num_envs)
    return {i % ring.capacity: i for i in range(oldest, count - window.horizon * ring.num_envs) if not slots[i]["last"]}


def make_sampler(kind, window, size):
    return (
        samplers.uniform(window, size) if kind == "uniform" else samplers.prioritized(window, size, 0.6, lambda _: 0.5)
    )


@pytest.mark.parametrize("kind", ["uniform", "prioritized"])
@pytest.mark.parametrize(("num_envs", "group", "stack", "n_step"), [(1, 1, 1, 1), (3, 3, 4, 3), (4, 2, 3, 2)])
def test_transitions_equal_the_oracles_over_three_wraps(kind, num_envs, group, stack, n_step):
    window = windows.n_step_window(windows.Frames(Ring(13 * num_envs, num_envs), (3,), stack), fixed(n_step))
    sampler, slots = make_sampler(kind, window, 800), script(num_envs, 52 * num_envs, seed=stack)
    draw, gather = jax.jit(sampler.draw), jax.jit(window.gather)
    for count, ring, state in replay(window, sampler, slots, group):
        if not (expected := usable(slots, count, window)):
            continue
        starts = np.asarray(draw(state, ring, jax.random.PRNGKey(count))[0])
        batch = jax.device_get(gather(ring, starts))
        assert set(starts[batch.mask[:, 0]]) == set(expected)  # the final reward of each episode included
        for index, i in expected.items():
            row = np.argmax(starts == index)
            *transition, end = transition_of(slots, i, num_envs, n_step)
            np.testing.assert_allclose([x[row, 0] for x in batch.transitions], transition, atol=1e-5)
            assert batch.inputs.o_tm1[row].tolist() == stack_of(slots[i], stack)
            assert batch.inputs.o_t[row].tolist() == stack_of(slots[end], stack)


def test_returns_shorten_on_their_schedule():
    config = Config(n_step=4, final_n_step=1, anneal_steps=63, discount=DISCOUNT, replay_capacity=100, num_envs=1)
    window, slots = build.window(config, Spec((3,), "uint8", 9)), script(1, 80, seed=0)
    gather, expected = jax.jit(window.gather), {10: 4, 11: 3, 31: 3, 32: 2, 52: 2, 53: 1, 80: 1}
    for count, ring, _ in replay(window, samplers.uniform(window, 1), slots, 1):
        if count in expected:
            starts = list(usable(slots, count, window))
            returns = [transition_of(slots, i, 1, expected[count])[1:3] for i in starts]
            np.testing.assert_allclose(np.hstack(gather(ring, np.array(starts)).transitions[1:]), returns, atol=1e-5)


@pytest.mark.parametrize("kind", ["uniform", "prioritized"])
def test_sequences_equal_the_oracles_and_stay_in_one_episode(kind):
    num_envs, length, n_step = 2, 4, 2
    window = windows.sequence_window(windows.Frames(Ring(26, num_envs), (3,), 2), fixed(n_step), length)
    sampler, slots = make_sampler(kind, window, 400), script(num_envs, 104, seed=5)
    draw, gather = jax.jit(sampler.draw), jax.jit(window.gather)
    for count, ring, state in replay(window, sampler, slots, 1):
        starts = np.asarray(draw(state, ring, jax.random.PRNGKey(count))[0])
        batch = jax.device_get(gather(ring, starts))
        for index, first in usable(slots, count, window).items():
            (row, *_), ended = np.flatnonzero(starts == index), False
            for j, i in enumerate(range(first, first + length * num_envs, num_envs)):
                ended = ended or slots[i]["last"]
                assert batch.mask[row, j] == (not ended)
                if not ended:
                    *transition, end = transition_of(slots, i, num_envs, n_step)
                    np.testing.assert_allclose([x[row, j] for x in batch.transitions], transition, atol=1e-5)
                    assert batch.inputs.observations[row, j].tolist() == stack_of(slots[i], 2)
                    assert batch.inputs.observations[row, batch.inputs.bootstrap[row, j]].tolist() == stack_of(
                        slots[end], 2
                    )


def filled(kind, count):
    window = windows.n_step_window(windows.Frames(Ring(70, 1), (3,), 2), fixed(1))
    sampler, slots = make_sampler(kind, window, 50_000), script(1, 200, seed=1)
    *_, (_, ring, state) = replay(window, sampler, slots[:count], 1)
    return window, sampler, slots, ring, state, np.array(list(usable(slots, count, window)))


def test_uniform_sampling_is_uniform_with_unit_weights():
    _, sampler, _, ring, state, held = filled("uniform", 100)
    starts, weights = sampler.draw(state, ring, jax.random.PRNGKey(0))
    assert stats.chisquare(np.bincount(starts, minlength=70)[held]).pvalue > 0.001
    assert (weights == 1).all()


def test_priorities_set_frequencies_and_weights_and_new_slots_start_highest():
    window, sampler, _, ring, state, held = filled("prioritized", 100)
    errors = np.random.default_rng(0).uniform(0.1, 9, len(held))
    state = sampler.feed_back(state, held, errors)
    starts, weights = sampler.draw(state, ring, jax.random.PRNGKey(0))
    chance = np.zeros(70)
    chance[held] = errors**0.6 / np.sum(errors**0.6)
    np.testing.assert_allclose(np.bincount(starts, minlength=70) / len(starts), chance, atol=1e-4)
    np.testing.assert_allclose(weights, (chance[starts] / chance[held].min()) ** -0.5, rtol=1e-4)

    slot = jax.tree.map(lambda rows: rows[:1], ring.slots)
    for _ in range(5):
        ring = window.frames.ring.store(ring, slot, jnp.array([False]))
        state = sampler.admit(state, ring, 1)
    np.testing.assert_allclose(sum_tree.leaves(state.tree)[30:34], errors.max() ** 0.6, rtol=1e-5)


@pytest.mark.parametrize("capacity", [5, 32, 33, 40_000])
def test_sum_tree_never_finds_an_empty_leaf(capacity):
    random = np.random.default_rng(capacity)
    index = random.choice(capacity, max(1, capacity // 7), replace=False)
    values = 10 ** random.uniform(-4, 4, len(index)).astype(np.float32)
    tree = sum_tree.assign(sum_tree.zeros(capacity), index, values)
    fractions = np.r_[0, 1, random.random(500)]
    found, _ = sum_tree.find(tree, fractions)
    assert set(found.tolist()) <= set(index)
    totals = np.cumsum(np.asarray(sum_tree.leaves(tree), float)) / values.sum(dtype=float)
    assert (totals[found] >= fractions - 1e-5).all() and (np.r_[0, totals][found] <= fractions + 1e-5).all()
