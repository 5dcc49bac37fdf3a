"""The group of commands."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from passlens.core import PasslensError
from passlens.core.support.errors import suggestion

from .exits import exit_codes

# The module and the function of each command. Only the one that runs is imported.
_COMMANDS = {
    "open": ("serve", "open_app"),
    "optimize": ("optimize", "optimize"),
    "passes": ("optimize", "passes"),
    "time": ("timing", "time_command"),
    **{name: ("analyses", name) for name in ("shapes", "run", "query", "diff", "render")},
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, function = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f".{module}", __package__), function)
        return command

    # Both lie inside click's own handling, which would exit 1 for Ctrl-C and for a closed pipe.
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with exit_codes(PasslensError):
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with exit_codes(PasslensError):
            return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Anything that is not a command opens the app."""
        from .source import repeat_list_flags

        first = args[0] if args else ""
        if first not in (*_COMMANDS, "--help", "-h", "--version"):
            if first.isalpha() and not Path(first).exists():
                near = suggestion(first, _COMMANDS)
                raise PasslensError(f"'{first}' is neither a command nor a file.{near}")
            args = ["open", *args]
        return super().parse_args(ctx, repeat_list_flags(args))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="passlens")
def commands() -> None:
    """See what a model compiler does to an ONNX graph.

    With no command, `passlens [MODEL]` opens the app. A MODEL is a file, `example:NAME`, or
    `hub:OWNER/REPO[@REVISION][/FILE.onnx]` on the Hugging Face Hub.
    """
