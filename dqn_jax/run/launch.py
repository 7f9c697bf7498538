"""`train`: everything is checked first, then the seeds that are not finished are trained."""

import dataclasses
import functools

import jax
from etils import epath

from dqn_jax import flagfiles
from dqn_jax.cadence import Cadence, round_up
from dqn_jax.config import Config
from dqn_jax.console import gigabytes, say
from dqn_jax.errors import InputError
from dqn_jax.resolve import resolve
from dqn_jax.run import checkpoints, devices, folder, manifest, probes, spreading, storage
from dqn_jax.run.plan import Plan
from dqn_jax.run.program import Program
from dqn_jax.run.supervisor import Supervisor
from dqn_jax.run.video import Window
from dqn_jax.structs import Tree, named_leaves

_MANY_HOURS = 2


def train(config: Config) -> epath.Path | list[epath.Path]:
    """Trains, or continues, a run. Returns its folder, or a list of folders when `config.seeds` is set.

    Raises InputError before anything is written, RunError if a run fails, and Interrupted after saving on a signal.
    """
    devices.limit_learner_threads(config)
    plans = plan(config)
    unfinished = [each for each in plans if not each.manifest.finished]
    for each in plans:
        if each.manifest.finished:
            say(f"{each.path} finished at step {each.manifest.saved_step:,}. Raise --total_steps to extend it.")
    if unfinished:
        window = Window(config.env) if config.render and not config.dry_run else None
        places = devices.places(config, unfinished[0].program.bytes_needed(), len(unfinished))
        _announce(unfinished, places)
    if config.dry_run:
        _describe(plans[0])
    elif unfinished:
        Supervisor(unfinished, places, window).run()
    return [each.path for each in plans] if config.seeds else plans[0].path


def plan(config: Config) -> list[Plan]:
    """Checks the settings against the environment and against each seed's folder. Writes nothing."""
    config, spec = resolve(config)
    mesh = spreading.mesh_for(config, spec, devices.cores())
    probed = probes.reward(config, spec), probes.loss(config, spec)

    @functools.cache
    def program(anneal_steps: int) -> Program:  # seeds differ in nothing else that the step sees
        return Program(dataclasses.replace(config, anneal_steps=anneal_steps), spec, jax.default_backend(), mesh)

    initial_params = functools.cache(_initial_params)
    plans = []
    for seed in config.seeds or (config.seed,):
        run = storage.run_path(config.workdir, seed)
        wanted = manifest.Manifest(dataclasses.replace(config, seed=seed, seeds=()), spec, *probed)
        found = folder.reconcile(run, wanted)
        compiled = program(found.config.anneal_steps)
        params = initial_params(config.init_from, compiled) if config.init_from and not found.saved_step else None
        plans.append(Plan(run, found, compiled, params))
    return plans


def refreshed(plan: Plan) -> Plan:
    """The plan, given what its folder holds now."""
    wanted = dataclasses.replace(plan.manifest, saved_step=0, finished=False)
    return plan._replace(manifest=folder.reconcile(plan.path, wanted))


def _initial_params(source: str, program: Program) -> Tree:
    run, step = storage.locate(source), None
    if run.parent.name == "checkpoints" and run.name.isdecimal():
        run, step = run.parent.parent, int(run.name)
    manifest.read(run)
    params = checkpoints.restore(run, checkpoints.choose(run, step))
    theirs, ours = (
        {name: leaf.shape for name, leaf in named_leaves(tree).items()}
        for tree in (params, program.shapes.learner.params)
    )
    for name in sorted(theirs | ours):
        if theirs.get(name) != ours.get(name):
            raise InputError(
                f"--init_from={source} has another network: {name} is {theirs.get(name, 'absent')} there and "
                f"{ours.get(name, 'absent')} here. Use its network flags ({run / 'config.flags'}), and an environment "
                "with the same observations and actions."
            )
    return params


def _announce(plans: list[Plan], places: list[jax.Device]) -> None:
    config, spec, program = plans[0].manifest.config, plans[0].manifest.spec, plans[0].program
    device = f"{len(set(places))} × {places[0].device_kind}"
    memory = f"needs {gigabytes(program.bytes_needed())} per seed, of {gigabytes(devices.free_bytes(places[0]))} free"
    seeds = f"{len(plans)} seeds, {len(places)} at a time" if len(plans) > 1 else f"seed {config.seed}"
    say(f"{config.env} ({config.env_backend}), {seeds}, on {device} with {devices.cores()} cores; {memory}.")
    if places[0].platform == "cpu":
        steps = sum(config.total_steps - each.manifest.saved_step for each in plans)
        if (hours := devices.hours_on_cpu(config, spec, program, steps)) > _MANY_HOURS:
            say(
                f"JAX found no GPU or TPU, and on this CPU the job will take about {hours:,.0f} hours. "
                "--flagfile=breakout_cpu.flags is made for a CPU."
            )


def _describe(first: Plan) -> None:
    config = dataclasses.replace(first.manifest.config, dry_run=False)
    cadence = Cadence(config)
    print(flagfiles.as_flagfile(config.texts()), end="")
    print(f"# memory per seed: {gigabytes(first.program.bytes_needed())}")
    print(f"# updates: {cadence.updates_by(round_up(config.total_steps, cadence.group_size)):,}")
