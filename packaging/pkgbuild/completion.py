"""Shell completion, from the real parsers."""

from argparse import SUPPRESS, Action, ArgumentParser
from pathlib import Path

from fastlymcpd.cli.main import COMMANDS, bare_parser, command_parser
from pkgbuild.common import PACKAGING, fill


def bash() -> str:
    cases = []
    for name, parser in _parsers().items():
        options = _options(parser)
        lists = {
            "flags": options,
            "valued": [option for option in options if option.nargs != 0],
            "paths": [option for option in options if _takes_path(option)],
        }
        assignments = (
            f"        {variable}='{' '.join(flag for option in chosen for flag in option.option_strings)}'\n"
            for variable, chosen in lists.items()
        )
        cases.append(f"    {name})\n{''.join(assignments)}        ;;")
    return fill(PACKAGING / "completion/fastlymcpd.bash", COMMANDS=" ".join(COMMANDS), CASES="\n".join(cases))


def zsh() -> str:
    cases = []
    for name, parser in _parsers().items():
        specs = (_zsh_spec(flag, option) for option in _options(parser) for flag in option.option_strings)
        cases.append(f"{name})\n    specs=(\n" + "".join(f"        {spec}\n" for spec in specs) + "    )\n    ;;")
    commands = "\n".join(f"    {_quoted(f'{name}:{command.help}')}" for name, command in COMMANDS.items())
    return fill(PACKAGING / "completion/fastlymcpd.zsh", COMMANDS=commands, CASES="\n".join(cases))


def _parsers() -> dict[str, ArgumentParser]:
    """By the `case` pattern that selects each."""
    return {**{name: command_parser(name) for name in COMMANDS}, "*": bare_parser()}


def _options(parser: ArgumentParser) -> list[Action]:
    return [action for action in parser._actions if action.option_strings and action.help != SUPPRESS]


def _takes_path(option: Action) -> bool:
    return option.type is Path or option.metavar in ("FILE", "DIR") or option.dest == "http_socket"


def _zsh_spec(flag: str, option: Action) -> str:
    description = (option.help or "").replace("[", r"\[").replace("]", r"\]")
    if option.nargs == 0:
        return _quoted(f"{flag}[{description}]")
    repeats = "*" if "repeatable" in description else ""
    action = "_files" if _takes_path(option) else " "
    return _quoted(f"{repeats}{flag}=[{description}]:{option.metavar or option.dest}:{action}")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", r"'\''") + "'"
