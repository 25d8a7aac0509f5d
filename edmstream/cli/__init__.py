"""The ``edmstream`` command. Each command imports what it computes with only when it runs."""

import sys

import typer

from edmstream.cli.ccm import ccm
from edmstream.cli.demo import demo
from edmstream.cli.report import report
from edmstream.cli.run import run
from edmstream.cli.send import send
from edmstream.cli.serve import serve
from edmstream.cli.streams import streams
from edmstream.cli.terminal import say

app = typer.Typer(
    help="Forecasts and regime-shift alerts for live feeds, by streaming Empirical Dynamic Modeling.",
    add_completion=False,
    rich_markup_mode=None,  # plain help, which takes half the time
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(demo)
app.command()(run)
app.command()(report)
app.command()(ccm)
app.command()(serve)
app.command()(send)
app.add_typer(streams, name="streams")


def main() -> None:
    """Run the command line. Errors are one line; Ctrl-C and a closed pipe are quiet."""
    try:
        code = app(sys.argv[1:] or ["--help"], prog_name="edmstream", standalone_mode=False)
    except typer.TyperException as error:
        say(error.format_message())
        code = error.exit_code
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        code = 1
    except ValueError as error:
        say(str(error))
        code = 1
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)
