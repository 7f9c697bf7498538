"""Every setting of a run. Counts and periods are in steps summed over environments."""

import dataclasses

from dqn_jax.parsers import (
    boolean,
    choice,
    integer,
    number,
    optional,
    path,
    row_range,
    schedule,
    seed_list,
    several,
    string,
)
from dqn_jax.settings import Settings, group

_run = group("Run", shapes_learning=False)
_env = group("Environment")
_atari = group("Atari")
_reward = group("Reward to learn from (reported scores are always raw)")
_network = group("Network")
_update = group("Update")
_replay = group("Replay")
_explore = group("Exploration")
_evaluate = group("Evaluation", shapes_learning=False)
_record = group("Records", shapes_learning=False)

_fraction = number(0, 1)
_positive = number(0, above=True)
_switch = optional(boolean)


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The settings of a run. Those that default to None are filled in from the environment when the run starts."""

    workdir: str = _run("", path, "Folder or gs:// path for the seed_<N> run folders. Default: runs/<preset name>.")
    seed: int = _run(0, integer(), "The seed of the run.")
    seeds: tuple[int, ...] = _run((), seed_list, "Several seeds (0-7 or 1,5,9) in one process; overrides --seed.")
    total_steps: int = _run(10_000_000, integer(1), "Length of the run. Raising it extends a finished run.")
    stop_at_score: float | None = _run(None, optional(number()), "Stop once an evaluation's mean reaches this.")
    init_from: str = _run(
        "", path, "Start from the latest weights of this run, or of RUN/checkpoints/<step>.", shapes_learning=True
    )
    deterministic: bool = _run(False, boolean, "On a GPU, use only kernels that repeat bit for bit. CPUs always do.")
    learner_threads: int = _run(
        0, integer(0, 1024), "On a CPU: threads per seed for the network, which the emulators then leave free. 0: all."
    )
    dry_run: bool = _run(False, boolean, "Print the settings, memory and update count, and stop.")
    render: bool = _run(False, boolean, "Show one training environment in a window.")

    env: str = _env("Breakout", string, "An Atari game, an envpool id, a gymnasium id, module:Id or FILE.py:Id.")
    env_backend: str = _env(
        "auto", choice("auto", "envpool", "gymnasium"), "auto (envpool if it can), envpool, gymnasium."
    )
    num_envs: int = _env(16, integer(1, 65_536), "Environments per seed. An even number overlaps them with learning.")
    frame_skip: int | None = _env(
        None, optional(integer(1, 1000)), "Repeats of each action. Default: 4 on Atari, else 1."
    )
    frame_stack: int | None = _env(
        None, optional(integer(1, 64)), "Observations per input. Default: 4 pictures, 1 vector."
    )
    frame_size: int = _env(84, integer(16, 512), "Height and width to which pictures are resized.")
    max_episode_steps: int = _env(0, integer(), "Cut episodes off here. 0: the environment's own limit, else 27,000.")
    action_values: tuple[float, ...] = _env((), several(number()), "The values to try on each axis of a Box action.")
    env_threads: int = _env(0, integer(), "Emulator threads per seed. 0: the cores, shared out.", shapes_learning=False)
    env_timeout: float = _env(300, _positive, "Seconds an environment may take to answer.", shapes_learning=False)

    life_loss_terminal: bool = _atari(True, boolean, "A lost life ends the return that is learned; the game goes on.")
    noop_max: int = _atari(30, integer(1, 1000), "Each game starts with 1 to this many idle frames.")
    auto_fire: bool = _atari(True, boolean, "Press FIRE at the start of each life in training. Evaluation always does.")
    sticky_actions: float | None = _atari(
        None, optional(_fraction), "Chance that a frame repeats the last action. Default: 0.25 for ALE/ names, else 0."
    )
    crop: str = _atari("", row_range, "Keep these rows of the 210-row screen, as TOP:BOTTOM with BOTTOM left out.")
    resize: str = _atari("area", choice("area", "nearest"), "How the screen is shrunk: area or nearest.")

    reward_fn: str = _reward("", path, "FILE.py:NAME or module:NAME of a pure JAX function that gives the rewards.")
    clip_rewards: bool | None = _reward(None, _switch, "Then clip to [-1, 1]. Default: on Atari only.")
    reward_scale: float = _reward(1.0, _positive, "Then multiply by this.")

    network: str | None = _network(
        None,
        optional(choice("classic", "nature", "nips", "impala", "mlp")),
        "classic, nature, nips, impala or mlp. Default: nature for pictures, mlp for vectors.",
    )
    hidden_sizes: tuple[int, ...] = _network((100, 100), several(integer(1, 65_536)), "Layer widths of the mlp.")
    width: int = _network(1, integer(1, 64), "Multiplies the width of every layer of the torso.")
    padding: str = _network(
        "valid",
        choice("valid", "same"),
        "valid, which may leave the last rows and columns unseen, or same. The impala torso always pads.",
    )
    motion_gain: float = _network(
        0, number(0, 100), "Show the convolutions the newest frame, and this times each change between frames. 0: off."
    )
    layer_norm: bool = _network(False, boolean, "LayerNorm after every hidden layer.")
    core: str = _network(
        "none", choice("none", "gru", "lstm"), "Recurrent core: none, gru or lstm. Needs episodic replay."
    )
    core_size: int = _network(128, integer(1, 65_536), "Width of the recurrent core.")
    head: str = _network(
        "q",
        choice("q", "c51", "quantile", "naf"),
        "q (a value per action), c51 or quantile (a distribution per action), or naf (continuous actions).",
    )
    atoms: int = _network(51, integer(2, 1000), "With --head=c51 or quantile: the size of each distribution.")
    min_return: float = _network(-10, number(), "With --head=c51: the lowest return that it can predict.")
    max_return: float = _network(10, number(), "With --head=c51: the highest.")
    dueling: bool | None = _network(None, _switch, "Separate value and advantage streams. Default: on, except for naf.")
    compute_dtype: str = _network(
        "auto",
        choice("auto", "float32", "bfloat16"),
        "float32 or bfloat16 in the torso; weights stay float32. auto: bfloat16 for convolutions on GPU and TPU.",
    )

    warmup_steps: int = _update(20_000, integer(), "Steps before the first update; at least one replay window.")
    steps_per_update: float = _update(4, number(0.001), "Steps per gradient update; may be below 1.")
    batch_size: int = _update(32, integer(1, 1_000_000), "Transitions per update. Episodic replay uses --sequences.")
    discount: float = _update(0.99, _fraction, "Discount per step.")
    n_step: int = _update(1, integer(1, 1000), "Rewards summed before bootstrapping.")
    final_n_step: int | None = _update(None, optional(integer(1, 1000)), "Move to this over --anneal_steps.")
    double: bool = _update(True, boolean, "The online network picks the next action, and the target values it.")
    advantage_learning: float = _update(
        0, number(0, 0.999), "Lower the target by this times (max Q - Q of the action)."
    )
    munchausen: float = _update(0, _fraction, "Munchausen targets with this alpha, usually 0.9. 0: off.")
    munchausen_tau: float = _update(0.03, _positive, "The temperature of the Munchausen policy.")
    loss: str = _update("huber", choice("huber", "squared"), "huber or squared. c51 and quantile heads have their own.")
    loss_fn: str = _update("", path, "FILE.py:NAME or module:NAME of your own loss, which replaces target and loss.")
    optimizer: str = _update("adam", choice("adam", "rmsprop"), "adam, or rmsprop (centred, decay 0.95).")
    learning_rate: float = _update(1e-4, _positive, "Learning rate at the start.")
    final_learning_rate: float | None = _update(None, optional(number(0)), "Fall linearly to this over --anneal_steps.")
    anneal_steps: int | None = _update(
        None, optional(integer(1)), "Span of the rate, n-step and beta schedules. Default: the first --total_steps."
    )
    optimizer_eps: float = _update(1e-8, _positive, "The optimiser's epsilon.")
    max_grad_norm: float = _update(0, number(0), "Clip the gradient to this global norm. 0: off.")
    target_period: int = _update(10_000, integer(1), "Steps between moves of the target network.")
    target_tau: float = _update(1, number(0, 1, above=True), "Size of each move; 1 is a hard copy.")

    replay: str = _replay(
        "uniform",
        choice("uniform", "prioritized", "episodic", "prioritized_episodic"),
        "uniform, prioritized, episodic or prioritized_episodic.",
    )
    replay_capacity: int = _replay(1_000_000, integer(1, 1_000_000_000), "Steps kept; rounded up to fit --num_envs.")
    priority_alpha: float = _replay(0.6, _fraction, "Sampling is proportional to |TD error| to this power.")
    priority_beta: float = _replay(0.4, _fraction, "Importance-weight exponent; rises to 1 over --anneal_steps.")
    sequences: int = _replay(4, integer(1, 100_000), "Sequences per update with episodic replay.")
    sequence_length: int = _replay(16, integer(1, 10_000), "Most steps in a sequence.")

    epsilon: tuple[tuple[int, float], ...] = _explore(
        ((0, 1.0), (1_000_000, 0.01)), schedule, "Chance of a random action: step:value points, or a constant."
    )
    noisy: float = _explore(0, number(0), "Noisy dense layers with this first sigma, usually 0.5. 0: off.")
    ou_sigma: float = _explore(0.2, number(0), "With --head=naf: Ornstein-Uhlenbeck sigma, times the action range.")
    ou_theta: float = _explore(0.15, number(0, 1, above=True), "With --head=naf: the noise's pull to zero per step.")

    eval_every: int = _evaluate(500_000, integer(), "Steps between evaluations, each with a checkpoint. 0: never.")
    eval_episodes: int = _evaluate(10, integer(1, 1_000_000), "Whole games per evaluation.")
    eval_min_steps: int = _evaluate(0, integer(), "Play further rounds of --eval_episodes until this many steps.")
    eval_epsilon: float = _evaluate(0.0, _fraction, "Chance of a random action in evaluation.")
    eval_fire_steps: int = _evaluate(1, integer(1, 1000), "Atari games start with 1 to this many FIRE steps.")
    video_scale: float = _evaluate(1, number(0, 8), "Size of each evaluation's GIF against the screen's. 0: no GIF.")

    log_every: int = _record(50_000, integer(), "Steps between rows of metrics. 0: only the last.")
    checkpoint_every: int = _record(1_000_000, integer(), "Steps between saves of the whole state. 0: only at the end.")
    keep_checkpoints: int = _record(200, integer(1), "Keep this many of the newest weights and GIFs, and the best.")

    @property
    def frames(self) -> int:
        """--frame_stack, which a resolved config always has."""
        return self.frame_stack or 1

    @property
    def is_episodic(self) -> bool:
        return self.replay.endswith("episodic")

    @property
    def annealed(self) -> dict[str, tuple[float, float]]:
        """The first and last value of each setting that moves over --anneal_steps."""
        ends = {
            "learning_rate": self.final_learning_rate,
            "n_step": self.final_n_step,
            "priority_beta": 1 if self.replay.startswith("prioritized") else None,
        }
        return {name: (getattr(self, name), end) for name, end in ends.items() if end is not None}

    def learning_settings(self) -> dict[str, str]:
        """The settings that must stay the same throughout a run, as flag text."""
        texts = self.texts()
        return {
            field.name: texts[field.name] for field in dataclasses.fields(self) if field.metadata["shapes_learning"]
        }

    def is_good_enough(self, evaluation_means: list[float]) -> bool:
        return self.stop_at_score is not None and any(mean >= self.stop_at_score for mean in evaluation_means)
