"""Python files of rules, as the command line takes them."""

import sys
import traceback
import types
from pathlib import Path
from typing import Any

from eqsat.egraph.rules import EgglogRule, TensorRule
from eqsat.errors import EqsatError, ProgramError


def run_file(path: str) -> dict[str, Any]:
    """Run a Python file as a module, and give its variables. It can import its neighbours, as a script can."""
    source = Path(path).read_bytes()
    module = types.ModuleType(f"_loaded_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    sys.path.insert(0, folder := str(Path(path).resolve().parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except EqsatError:
        raise
    except SyntaxError as error:
        raise ProgramError(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from error
    except Exception as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        raise ProgramError(f"{path}:{lines[-1] if lines else 1}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    return vars(module)


def rules_in(path: str) -> list[Any]:
    """The rules among a file's variables, egglog's own rules and rulesets included."""
    values = run_file(path).values()
    egglog = sys.modules.get("egglog")
    kinds = (TensorRule, EgglogRule, *((egglog.Ruleset, egglog.RewriteOrRule) if egglog else ()))
    found = list({id(value): value for value in values if isinstance(value, kinds)}.values())
    if not found:
        raise ProgramError(f"{path} has no rules: decorate a function with @eqsat.rule")
    return found
