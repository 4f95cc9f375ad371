"""The flags of `convert` that the families declare."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand


class WithFamilyFlags(TyperCommand):
    """Adds them only when it is used, since importing the families would slow every command.

    The function of the command finds their values in `context.obj`.
    """

    _added: tuple[Any, ...] = ()

    def get_params(self, ctx: Any) -> list[Any]:
        if not self._added:
            self._added = _family_flags()
            self.params += self._added
        return super().get_params(ctx)

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = {}
        for flag in self._added:
            value = ctx.params.pop(flag.name)
            ctx.obj[flag.name] = Path(value) if value and flag.metavar == "FILE" else value
        return super().invoke(ctx)


def _family_flags() -> tuple[Any, ...]:
    """typer makes flags only from a function's signature."""
    from mx2onnx.families.options import every_option

    parameters = []
    for option in every_option().values():
        # A switch that is off by default needs no --no-NAME.
        names = [f"--{option.name.replace('_', '-')}"] if option.default is False else []
        flag = typer.Option(*names, help=option.help, metavar=option.placeholder)
        parameters.append(
            inspect.Parameter(
                option.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=option.default,
                annotation=Annotated[option.kind | None, flag],
            )
        )

    def with_flags() -> None: ...

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(with_flags)
    return tuple(typer.main.get_command(app).params)
