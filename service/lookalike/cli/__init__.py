"""The `lookalike` command. A subcommand imports what it needs when it runs, so help is instant."""

import sys

import typer

import lookalike
from lookalike.cli.backtest import backtest
from lookalike.cli.backup import backup
from lookalike.cli.forecast import forecast
from lookalike.cli.peers import peer_study, peers
from lookalike.cli.serve import serve
from lookalike.errors import LookalikeError

COMMANDS = (
    forecast,
    backtest,
    peers,
    peer_study,
    serve,
    backup,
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
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Any mistake of the user's is one line on stderr."""
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        sys.exit(app(arguments, prog_name="lookalike", standalone_mode=False) or 0)
    except LookalikeError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(f"{error.format_message()} See --help.", 2)


def _fail(message: str, status: int) -> None:
    print("Error:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
