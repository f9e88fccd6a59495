"""Python files of rules, programs and cost models, as the command line takes them."""

import sys
import traceback
import types
from pathlib import Path
from typing import Any

from eqsat.egraph.rules import EgglogRule, TensorRule
from eqsat.errors import EqsatError, ProgramError, unknown_name

_MODULE_PREFIX = "_loaded_"


def run_file(path: str) -> dict[str, Any]:
    """Run a Python file as a module, and give its variables. It can import its neighbours, as a script can."""
    source = Path(path).read_bytes()
    module = types.ModuleType(f"{_MODULE_PREFIX}{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    sys.path.insert(0, folder := str(Path(path).resolve().parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise ProgramError(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from error
    except SystemExit as error:
        advice = 'put what only a script should do under `if __name__ == "__main__":`'
        raise ProgramError(f"{place_in_file(error) or path}: the file exits as it is loaded; {advice}") from error
    except Exception as error:
        place = place_in_file(error) or f"{path}:1"
        if not isinstance(error, EqsatError):
            raise ProgramError(f"{place}: {type(error).__name__}: {error}") from error
        if isinstance(error, ProgramError) and f"{Path(path).name}:" not in str(error):
            raise ProgramError(f"{place}: {error}") from error
        raise
    finally:
        sys.path.remove(folder)
    return vars(module)


def place_in_file(error: BaseException) -> str | None:
    """`file:line` of the innermost code of a loaded file that the error passed through."""
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).startswith(_MODULE_PREFIX)
    ]
    return places[-1] if places else None


def defined_in(path: str, variables: dict[str, Any], name: str, what: str) -> Any:
    """One of a file's variables, or an error that offers the others."""
    if name in variables:
        return variables[name]
    known = [key for key, value in variables.items() if key[0] != "_" and not isinstance(value, types.ModuleType)]
    raise ProgramError(f"{path}: {unknown_name(what, name, known)}" if known else f"{path} defines no {what} {name!r}")


def rules_in(path: str) -> list[Any]:
    """The rules among a file's variables, egglog's own rules and rulesets included."""
    values = run_file(path).values()
    egglog = sys.modules.get("egglog")
    kinds = (TensorRule, EgglogRule, *((egglog.Ruleset, egglog.RewriteOrRule) if egglog else ()))
    found = list({id(value): value for value in values if isinstance(value, kinds)}.values())
    if not found:
        raise ProgramError(f"{path} has no rules: decorate a function with @eqsat.rule")
    return found
