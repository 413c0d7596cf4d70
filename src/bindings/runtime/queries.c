/* Questions about Variables, dtypes and limits, as functions of the module. */
#include "bindings/slots.h"

#include "ops/common/elementwise.h"
#include "variable/dtype_object.h"
#include "variable/limits.h"

static void *call_is_tensor(const Call *call) {
    return PyBool_FromLong(is_variable(call->args[0].object));
}

static void *call_is_floating_point(const Call *call) {
    return PyBool_FromLong(dtype_is_floating(call->args[0].tensor->dtype));
}

static void *call_is_complex(const Call *call) {
    return PyBool_FromLong(dtype_is_complex(call->args[0].tensor->dtype));
}

static void *call_numel(const Call *call) {
    return PyLong_FromLongLong(call->args[0].tensor->numel);
}

static void *call_result_type(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    DType dtype = result_dtype((Variable *[]){a, b}, 2);
    bool only_numbers = a->flags & b->flags & IS_NUMBER;
    return Py_NewRef(dtype_object(only_numbers ? default_dtype_like(dtype) : dtype));
}

static void *call_promote_types(const Call *call) {
    return Py_NewRef(dtype_object(dtype_promote(call->args[0].dtype, call->args[1].dtype)));
}

static void *call_can_cast(const Call *call) {
    return PyBool_FromLong(dtype_can_cast(call->args[0].dtype, call->args[1].dtype));
}

static void *call_check_piece_count(const Call *call) {
    return check_piece_count(call->args[0].integer) ? Py_NewRef(Py_None) : NULL;
}

static void *call_tuple_from(const Call *call) {
    PyObject *items = tuple_from_iterable(call->args[0].object);
    return items ? items : name_error(call->args[1].text);
}

static void *call_get_default_dtype(const Call *Py_UNUSED(call)) {
    return Py_NewRef(dtype_object(default_dtype));
}

const OpDefinition query_ops[] = {
    {"get_default_dtype() -> dtype", "The dtype that Python floats become.", FUNCTION,
     call_get_default_dtype, NULL},
    {"_check_piece_count(count: int) -> None", "Raises if an op may not make so many Variables.",
     FUNCTION, call_check_piece_count},
    {"_tuple_from(iterable: object, caller: str) -> tuple[Any, ...]",
     "The items, unless they seem endless.", FUNCTION, call_tuple_from},
    {"is_tensor(obj: object) -> bool", "Whether the object is a Variable.", FUNCTION,
     call_is_tensor},
    {"is_floating_point(input: Tensor) -> bool", "Whether the dtype is a real floating point one.",
     FUNCTION, call_is_floating_point},
    {"is_complex(input: Tensor) -> bool", "Whether the dtype is complex64 or complex128.", PLAIN,
     call_is_complex},
    {"numel(input: Tensor) -> int", "The number of elements.", FUNCTION, call_numel},
    {"result_type(tensor: Operand, other: Operand) -> dtype", "The dtype of a sum of these two.",
     FUNCTION, call_result_type},
    {"promote_types(type1: dtype, type2: dtype) -> dtype",
     "The dtype of a sum of two arrays with these dtypes.", FUNCTION, call_promote_types},
    {"can_cast(from_: dtype, to: dtype) -> bool",
     "Whether an in-place op may write a result of one dtype into a Variable of another.", FUNCTION,
     call_can_cast},
    {0},
};
