"""Importing varlib again, after its modules were removed from ``sys.modules``.

Test runners and coverage tools do that. The extension cannot be loaded twice, and it keeps using
the classes and settings of the first modules, so those are put back in place of the new ones.
"""

import sys
from types import FunctionType, ModuleType


def restore(module: ModuleType) -> None:
    """Put a module back, and those below it that had been imported."""
    sys.modules[module.__name__] = module
    for name, value in list(vars(module).items()):
        full_name = f"{module.__name__}.{name}"
        if isinstance(value, ModuleType) and value.__name__ == full_name:
            restore(value)
        elif isinstance(value, FunctionType) and value.__module__ == full_name:
            # It hides its own module, as gradcheck does, of which only the globals are left.
            vars(sys.modules.setdefault(full_name, ModuleType(full_name))).update(value.__globals__)
