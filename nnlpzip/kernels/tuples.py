"""What kernels can do with named tuples beyond numba's own support: call their methods, and read them from arrays."""

import functools
from typing import Any, TypeVar

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
from numba.core import dispatcher, types
from numba.core.typing import templates
from numba.extending import lower_builtin
from numba.np.unsafe.ndarray import to_fixed_tuple

_Class = TypeVar("_Class", bound=type)
_CLASSES: set[type] = set()

as_tuple: Any = to_fixed_tuple  # as_tuple(array, constant): its first items.


def with_methods(tuple_class: _Class) -> _Class:
    """Lets kernels call those methods of a NamedTuple that are `helper` or `inlined`.

    This hands a kernel code that its module does not import. Pass the tuple as an argument of its own: the kernel's
    cache then follows the tuple's module too, and given None instead, numba drops all under `if argument is not None`.
    """
    _CLASSES.add(tuple_class)
    return tuple_class


@templates.infer_getattr
class _MethodFinder(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
        if owner.instance_class not in _CLASSES:
            return None
        method = vars(owner.instance_class).get(name)
        if not isinstance(method, dispatcher.Dispatcher):
            return None
        return types.BoundFunction(_template_of(method), owner)


@functools.cache
def _template_of(method: Any) -> type:
    """Types and lowers `owner.method(...)` as `method(owner, ...)`. numba's `overload_method` would compile more."""
    function: Any = types.Dispatcher(method)
    key = (_template_of, method)

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return function.get_call_type(template.context, (template.this, *args), keywords).as_method()

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(function, signature)(builder, args)

    lower_builtin(key, types.VarArg(types.Any))(lower)
    return type("Template", (templates.AbstractTemplate,), {"key": key, "generic": generic})
