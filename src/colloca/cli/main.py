"""The commands. Each imports what it needs, so that --help answers at once."""

import functools
import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colloca.errors import InputError, located, suggest
from colloca.examples import catalogue

if TYPE_CHECKING:
    from colloca.problem.problem import Problem
    from colloca.results.solution import Solution

WRONG_INPUT = 2

app = typer.Typer(
    help="Solve differential equations with neural networks, and say how wrong the answer may be.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

File = Annotated[str, typer.Argument(metavar="FILE", help="A problem file, or the name of a built-in example.")]
Run = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that solve wrote.")]
Seed = Annotated[int, typer.Option(help="Fixes the random choices.")]
Tolerance = Annotated[float, typer.Option(help="The relative error to reach.")]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="auto (a GPU if JAX finds one), cpu, or jax (all of JAX's devices).")
]
Memory = Annotated[float | None, typer.Option(metavar="GB", help="For the arrays. Default: half of what there is.")]
Coordinator = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Share the solve with other processes, which meet there.")
]
Processes = Annotated[int, typer.Option(metavar="N", envvar="SLURM_NTASKS", help="How many share it.")]
Process = Annotated[int, typer.Option(metavar="K", envvar="SLURM_PROCID", help="Which this is, from 0.")]
_METHODS = "auto (the default), plain, causal, self-adaptive, r3, xpinn, fbpinn, msffn, curriculum or marching."
Network = Annotated[
    str | None, typer.Option(metavar="NAME", help="mlp, msffn, cnn, rnn, transformer, piratenet, spinn or kan.")
]
Optimizer = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="gauss-newton, adam, soap, lbfgs, ssbroyden, adam+lbfgs or adam+ssbroyden."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]
Mode = Annotated[list[str] | None, typer.Option("--set", metavar="mode=N", help="Pick one of several eigenmodes.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a definition or fix a parameter. May be repeated."),
]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, which Typer handles quietly
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(WRONG_INPUT) from None
    except UnicodeEncodeError as error:
        print(f"Error: this locale cannot spell the name '{error.object}'. Set PYTHONUTF8=1.", file=sys.stderr)
        raise typer.Exit(WRONG_INPUT) from None
    except MemoryError:
        print("Error: the memory ran out. Give a solve a smaller --memory, or ask for fewer points.", file=sys.stderr)
        raise typer.Exit(WRONG_INPUT) from None


def _texts(arguments: list[str] | None) -> list[str]:
    """Bytes that the locale has no letters for are taken as UTF-8."""
    return [text.encode(errors="surrogateescape").decode(errors="replace") for text in arguments or ()]


def _assignments(settings: list[str] | None) -> dict[str, str]:
    if malformed := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"'{malformed[0]}' has no '='. Write NAME=VALUE.")
    pairs = (setting.split("=", 1) for setting in _texts(settings))
    return {name.strip(): value for name, value in pairs}


def _opened(run: Path, settings: list[str] | None) -> "Solution":
    from colloca.results import storage
    from colloca.results.solution import Solution

    solution = Solution(*storage.load(run))
    with located("--set"):
        for name, value in _assignments(settings).items():
            if name != "mode":
                raise InputError(f"only the mode of a finished run can be chosen. For another '{name}', solve again.")
            if not value.strip().isdecimal():
                raise InputError(f"the mode is '{value}'. Give a whole number, 1 or more.")
            solution = solution.mode(int(value))
    return solution


def _warn_unless_converged(solution: "Solution") -> None:
    if solution.status != "converged":
        print(f"Warning: {solution.summary()}", file=sys.stderr)


def _checked(file: str, settings: list[str] | None) -> "Problem":
    from colloca.problem.checks import check
    from colloca.problem.problem import Problem

    path = Path(file) if Path(file).is_file() else catalogue().get(file)
    if path is None:
        raise InputError(f"'{file}' is neither a file nor a built-in example. {suggest(file, catalogue())}")
    problem = Problem.load(path)
    if settings:
        with located("--set"):
            problem = problem.with_definitions(_assignments(settings))
    with located(file):
        check(problem)
    return problem


def _unused(stem: str, suffix: str, companion: str = "") -> Path:
    """A name that nothing has yet, with either suffix, so that a default never replaces an earlier result."""
    names = (Path(f"{stem}{f'-{count}' if count > 1 else ''}{suffix}") for count in itertools.count(1))
    return next(name for name in names if not (name.exists() or name.with_suffix(companion or name.suffix).exists()))


@app.command()
def solve(
    context: typer.Context,
    file: File,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Where to write. Default: a new NAME.run.")
    ] = None,
    tol: Tolerance = 1e-4,
    time: Annotated[float, typer.Option(metavar="SECONDS", help="The limit for the whole command.")] = 300,
    seed: Seed = 0,
    settings: Settings = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help=_METHODS)] = None,
    network: Network = None,
    optimizer: Optimizer = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that DIR already holds.")] = False,
    device: Device = "auto",
    memory: Memory = None,
    coordinator: Coordinator = None,
    processes: Processes = 1,
    process: Process = 0,
) -> None:
    """Solve a problem, print the verdict and write a run folder."""
    from colloca import api
    from colloca.cli.running import run_to_end, time_left

    with _plain_errors():
        problem, folder = _checked(file, settings), output or _unused(Path(file).stem, ".run")
        options: dict[str, Any] = {
            "method": method,
            "network": network,
            "optimizer": optimizer,
            "output": folder,
            "overwrite": overwrite,
        }
        time = time_left(time, context.obj)
        start = functools.partial(api.solve, problem, tol=tol, time=time, seed=seed, memory=memory, **options)
        raise typer.Exit(run_to_end(start, folder, device, coordinator, processes, process))


@app.command()
def resume(
    context: typer.Context,
    run: Run,
    tol: Annotated[float | None, typer.Option(help="The relative error to reach. Default: the run's own.")] = None,
    time: Annotated[float, typer.Option(metavar="SECONDS", help="How much longer to go on for.")] = 300,
    device: Device = "auto",
    memory: Memory = None,
    coordinator: Coordinator = None,
    processes: Processes = 1,
    process: Process = 0,
) -> None:
    """Go on with a solve that was stopped, or take a finished one to a tighter tolerance."""
    from colloca import api
    from colloca.cli.running import run_to_end, time_left

    with _plain_errors():
        start = functools.partial(api.resume, run, tol=tol, time=time_left(time, context.obj), memory=memory)
        raise typer.Exit(run_to_end(start, run, device, coordinator, processes, process))


@app.command("eval")
def evaluate(
    run: Run,
    points: Annotated[Path, typer.Option(metavar="FILE.csv", help="A table with a column for each coordinate.")],
    expr: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="What to evaluate. May be repeated. Default: the unknowns.")
    ] = None,
    settings: Mode = None,
) -> None:
    """Print a solution's values at some points, as CSV."""
    import numpy as np

    from colloca.problem.tables import read_table, unit_in
    from colloca.results.exports import write_table

    with _plain_errors():
        solution = _opened(run, settings)
        problem = solution.problem
        columns, headings = read_table(points, problem.coordinates)
        if problem.scope.has_units:
            for name, heading in headings.items():
                with located(f"{points}: the heading '{heading}'"):
                    columns[name] = problem.to_si(name, columns[name], unit_in(heading) or "")
        table = np.stack(list(columns.values()), axis=1)
        expressions = _texts(expr) or problem.varying
        values = solution.evaluate(expressions, problem.to_box(table, solution.evaluate))
        _warn_unless_converged(solution)
        write_table(sys.stdout, [*problem.coordinates, *expressions], np.hstack([table, values.T]))


@app.command()
def export(
    run: Run,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="A .vtu, .nc, .csv or .onnx. Default: a new one in DIR."),
    ] = None,
    kind: Annotated[
        str, typer.Option("--format", metavar="NAME", help="vtu, netcdf, csv or onnx, when there is no -o.")
    ] = "vtu",
    expr: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]EXPR", help="What to write. May be repeated. Default: the unknowns."),
    ] = None,
    points: Annotated[int | None, typer.Option(metavar="N", help="Grid points along the longest side.")] = None,
    times: Annotated[int, typer.Option(metavar="N", help="How many times to write.")] = 21,
    settings: Mode = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a solution for other programs: VTU for ParaView, NetCDF, CSV or an ONNX model."""
    from colloca.results import exports

    with _plain_errors():
        solution = _opened(run, settings)
        if (suffix := exports.FORMATS.get(kind.lower())) is None:
            raise InputError(f"'{kind}' is not a format. {suggest(kind, exports.FORMATS)}")
        if suffix == ".vtu" and solution.problem.scope.time is not None:
            suffix = ".pvd"
        target = output or _unused(str(run / "solution"), suffix, exports.FRAMES if suffix == ".pvd" else "")
        written = exports.export(solution, target, _texts(expr), points, times, overwrite)
        _warn_unless_converged(solution)
        print(f"Wrote {written}")


@app.command()
def sweep(
    file: File,
    values: Annotated[
        str, typer.Argument(metavar="NAME=FIRST:LAST:COUNT", help="Evenly spaced values, or a list: a=1,2,5.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Where to write. Default: a new NAME.sweep.")
    ] = None,
    tol: Tolerance = 1e-4,
    time: Annotated[float, typer.Option(metavar="SECONDS", help="The limit for each value.")] = 300,
    seed: Seed = 0,
    settings: Settings = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a sweep that DIR already holds.")] = False,
    device: Device = "auto",
    memory: Memory = None,
) -> None:
    """Solve for each value of a definition. Prints a table of the outputs, and writes it with a plot and each run."""
    from colloca.cli.sweeping import read_values, run_sweep

    with _plain_errors():
        problem = _checked(file, settings)
        ((name, text),) = _assignments([values]).items()
        folder = output or _unused(Path(file).stem, ".sweep")
        options = {"tol": tol, "time": time, "seed": seed, "device": device, "memory": memory}
        raise typer.Exit(run_sweep(problem, name, read_values(text), folder, overwrite, options))


@app.command()
def compare(
    file: File,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="Such as plain,r3,cnn,plain:adam. Default: every method.")
    ] = None,
    tol: Tolerance = 1e-3,
    time: Annotated[float, typer.Option(metavar="SECONDS", help="The limit for each run.")] = 60,
    seed: Seed = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds to run each method on.")] = 1,
    network: Network = None,
    optimizer: Optimizer = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The most steps of each optimiser.")] = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Let each method keep its own network and steps.")] = False,
    settings: Settings = None,
) -> None:
    """Solve one problem by several methods on equal terms. Prints a table, and writes a figure, a page and each run."""
    from colloca import api
    from colloca.cli import progress
    from colloca.results.folder import png, write_whole
    from colloca.results.page import comparison_page

    with _plain_errors():
        problem = _checked(file, settings)
        entries = list(filter(str.strip, methods.split(","))) if methods else list(api.METHODS)
        options: dict[str, Any] = {"network": network, "optimizer": optimizer, "steps": steps, "tuned": tuned}
        with progress.shown() as observer:
            comparison = api.compare(
                problem, entries, tol=tol, time=time, seed=seed, seeds=seeds, progress=observer, **options
            )
        print(problem.title, comparison.table(), comparison.note, sep="\n\n", flush=True)
        folder = _unused(Path(file).stem, ".comparison")
        for name, runs in comparison.runs.items():
            for run in runs:
                suffix = f"-seed{run.report['seed']}" if seeds > 1 else ""
                run.save(folder / (name.strip().replace(":", "-") + suffix))
        write_whole(folder / "comparison.png", png(comparison.figure()))
        write_whole(folder / "comparison.html", comparison_page(comparison).encode())
        print(f"Saved in {folder}; open {folder / 'comparison.html'}")


@app.command()
def report(run: Run) -> None:
    """Write a run's report, one self-contained HTML page, into its folder."""
    from colloca import api
    from colloca.results.folder import PAGE, write_whole
    from colloca.results.page import report_page

    with _plain_errors():
        write_whole(run / PAGE, report_page(api.load(run)).encode())
        print(f"Wrote {run / PAGE}")


@app.command()
def check(
    file: File,
    settings: Settings = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.png", help="Where to draw. Default: NAME.places.png.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what a problem file means and what it lacks, and draw each condition's place, without training."""
    from colloca.problem.checks import gaps
    from colloca.problem.describe import describe

    with _plain_errors():
        problem = _checked(file, settings)
        if problem.statement.method:
            from colloca.strategies.recipe import recipe_for

            recipe_for(problem, {})
        notes = [f"Perhaps missing: {gap}." for gap in gaps(problem)]
        tables = [] if problem.scope.has_units else problem.files.unconverted()
        print(problem.title, *describe(problem), *tables, *(notes or ["No fault found."]), sep="\n", flush=True)
        if output or (len(problem.scope.space_axes) > 1 and not problem.scope.vector):
            from colloca.results.folder import check_is_free, is_own_picture, png, write_whole
            from colloca.results.places import places

            target = output or Path(f"{Path(file).stem}.places.png")
            if not output and target.exists() and not is_own_picture(target):
                target = _unused(f"{Path(file).stem}.places", ".png")
            check_is_free(target, overwrite or is_own_picture(target), [Path(file), *problem.files.paths])
            write_whole(target, png(places(problem)))
            print(f"The places are drawn in {target}")


@app.command()
def examples(name: Annotated[str | None, typer.Argument(help="An example to copy into this folder.")] = None) -> None:
    """List the built-in examples, or copy one to edit."""
    import tomllib

    from colloca.results.folder import write_whole

    texts = {key: path.read_text(encoding="utf-8") for key, path in catalogue().items()}
    with _plain_errors():
        if name is None:
            print(*(f"{key:16}{tomllib.loads(text)['title']}" for key, text in texts.items()), sep="\n")
            print("\nSolve one with 'colloca solve NAME', or copy it here with 'colloca examples NAME'.")
            return
        if name not in texts:
            raise InputError(f"'{name}' is not an example. {suggest(name, texts)}")
        target = _unused(name, ".toml")
        write_whole(target, texts[name].encode())
        print(f"Wrote {target}")
