"""The `lookalike` command."""

import sys

import typer

import lookalike
from lookalike.cli import advice, commands
from lookalike.errors import LookalikeError

COMMANDS = (
    commands.forecast,
    commands.backtest,
    commands.peers,
    commands.peer_study,
    commands.serve,
    commands.backup,
    commands.restore,
)

app = typer.Typer(
    help=lookalike.__doc__,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(lookalike.__version__)
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    command = getattr(context.command, "commands", {})[context.invoked_subcommand]
    advice.flags.set({parameter.name for parameter in command.params})


def main(arguments: list[str] | None = None) -> None:
    """Any mistake of the user's is one line on stderr."""
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        sys.exit(app(arguments, prog_name="lookalike", standalone_mode=False) or 0)
    except LookalikeError as error:
        _fail(advice.as_flags(str(error)), 1)
    except typer.TyperException as error:
        _fail(f"{error.format_message()} See --help.", 2)


def _fail(message: str, status: int) -> None:
    print("Error:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
