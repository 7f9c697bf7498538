"""Settings that cannot work together in any environment. This needs no JAX, so the commands can refuse at once."""

from dqn_jax.config import Config
from dqn_jax.errors import refuse


def check(config: Config) -> None:
    if config.head == "naf":
        refuse(bool(config.action_values), "--head=naf and --action_values exclude each other; drop one.")
        refuse(bool(config.dueling), "--head=naf has its own value and advantage; drop --dueling.")
        refuse(config.munchausen > 0, "--head=naf has no policy over a list of actions; drop --munchausen.")
        refuse(config.eval_epsilon > 0, "--head=naf has no random actions to evaluate with; drop --eval_epsilon.")
    refuse(
        config.core != "none" and not config.is_episodic,
        f"--core={config.core} learns from sequences; use --replay=episodic or --replay=prioritized_episodic.",
    )
    refuse(
        config.head in ("c51", "quantile") and config.loss != "huber" and not config.loss_fn,
        f"--head={config.head} has its own loss; drop --loss={config.loss}, or set it back to huber.",
    )
    refuse(config.min_return >= config.max_return, "--min_return must be below --max_return.")
    refuse(
        bool(config.loss_fn and (config.munchausen or config.advantage_learning)),
        "--loss_fn makes its own target; set --munchausen=0 and --advantage_learning=0.",
    )
