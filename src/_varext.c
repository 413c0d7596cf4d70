/* The module varlib._varext: the type objects, assembled from the layers. */
#include "bindings/slots.h"

#include "autograd/function.h"
#include "bindings/call/callable.h"
#include "bindings/call/overriding.h"
#include "bindings/call/signature.h"
#include "bindings/compile/compiled_function.h"
#include "bindings/runtime/interpreter.h"
#include "bindings/tensor/storage_type.h"
#include "graph/node.h"
#include "interop/buffer_export.h"
#include "ops/common/jvp.h"
#include "ops/common/named_tuple.h"
#include "ops/families.h"
#include "ops/views/region.h"
#include "transforms/recording.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"
#include "variable/gil.h"
#include "variable/size_object.h"

/* By identity, although == compares elements, so that Variables can be keys. */
static Py_hash_t variable_hash(PyObject *self) {
    return PyBaseObject_Type.tp_hash(self);
}

/* Both types are static and so immutable: no other object can take on a pooled type through
 * __class__. Neither has a finalizer, whose once-only flag would survive reuse. */
PyTypeObject VariableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.Variable",
    .tp_doc = "Variable(data, creator=None, volatile=False, requires_grad=False)\n--\n\n"
              "An array of numbers that can take part in automatic differentiation.\n\n"
              "Given a Variable alone, this is a view that stays in the graph; with any other "
              "argument, it is a new leaf over the same memory. Given a list or an array, it is a "
              "copy in the default dtype. Given integers alone, they are the sizes.",
    .tp_basicsize = sizeof(Variable),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_dictoffset = offsetof(Variable, dict),
    .tp_weaklistoffset = offsetof(Variable, weakrefs),
    .tp_vectorcall = variable_vectorcall,
    .tp_new = variable_tp_new,
    .tp_init = variable_tp_init,
    .tp_dealloc = variable_dealloc,
    .tp_traverse = variable_traverse,
    .tp_clear = variable_clear,
    .tp_repr = variable_repr,
    .tp_hash = variable_hash,
    .tp_richcompare = variable_richcompare,
    .tp_iter = variable_iter,
    .tp_as_number = &variable_as_number,
    .tp_as_mapping = &variable_as_mapping,
    .tp_as_sequence = &variable_as_sequence,
    .tp_as_buffer = &variable_as_buffer,
    .tp_getset = variable_getset,
};

PyTypeObject NodeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.Node",
    .tp_doc = "One recorded op: the grad_fn of its results.",
    .tp_basicsize = sizeof(Node),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = node_dealloc,
    .tp_traverse = node_traverse,
    .tp_clear = node_clear,
    .tp_repr = node_repr,
    .tp_methods = node_methods,
    .tp_getset = node_getset,
};

PyTypeObject ContextType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.Context",
    .tp_doc = "One call of a custom Function: its ctx, and the grad_fn of its results.",
    .tp_basicsize = sizeof(Context),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_base = &NodeType,
    .tp_dealloc = context_dealloc,
    .tp_traverse = context_traverse,
    .tp_clear = context_clear,
    .tp_methods = context_methods,
    .tp_getset = context_getset,
};

/* The ops that compute on Variables. Each has a test record. */
#define LIST_FAMILY(table) table,
static const OpDefinition *const op_families[] = {FOR_OP_FAMILIES(LIST_FAMILY)};

/* Other functions and methods that use the same argument parser. */
static const OpDefinition *const service_families[] = {
    backward_ops, exchange_ops, layout_ops, optimizer_ops,
    query_ops,    tracking_ops, value_ops,  vmap_ops,
};

/* The same, for those that read or change what no Mode can follow. */
static const OpDefinition *const escaping_families[] = {
    allocator_ops, cuda_ops, dlpack_ops, memory_ops, settings_ops, state_ops,
};

static PyMethodDef *const method_tables[] = {
    exchange_methods, layout_methods, pickling_methods, state_methods, value_methods,
};

/* Consumes the value, which may be NULL. */
static bool add_to_variable(const char *name, PyObject *value) {
    bool added = value && PyDict_SetItemString(VariableType.tp_dict, name, value) == 0;
    Py_XDECREF(value);
    return added;
}

static bool add_methods(void) {
    for (int table = 0; table < COUNT_OF(method_tables); table++)
        for (PyMethodDef *method = method_tables[table]; method->ml_name; method++)
            if (!add_to_variable(method->ml_name, PyDescr_NewMethod(&VariableType, method)))
                return false;
    /* Makes subclasses of NumPy's array leave `array * variable` to us. */
    return add_to_variable("__array_priority__", PyLong_FromLong(1000));
}

static bool add_ops(PyObject *module) {
    if (!register_ops(module, op_families, COUNT_OF(op_families), 0) ||
        !register_ops(module, service_families, COUNT_OF(service_families), KEEPS_HALVES) ||
        !register_ops(module, escaping_families, COUNT_OF(escaping_families),
                      KEEPS_HALVES | ESCAPES))
        return false;
    /* A function does not bind, so it serves as a static method. */
    bool added =
        add_to_variable("_make_subclass", PyObject_GetAttrString(module, "_make_subclass"));
    PyType_Modified(&VariableType);
    return added;
}

static PyObject *op_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *names = PySet_New(NULL);
    for (int i = 0; i < COUNT_OF(op_families); i++) {
        for (const OpDefinition *op = op_families[i]; names && op->signature; op++) {
            PyObject *name = definition_name(op);
            if (!name || PySet_Add(names, name) < 0)
                Py_CLEAR(names);
            Py_XDECREF(name);
        }
    }
    return names;
}

static bool fill_module(PyObject *module) {
    node_for_view = region_node_for_view;
    apply_in_levels = apply_with_tangents;
    return settings_from_environment() && errors_init(module) && memory_init(module) &&
           gil_init() && dtypes_init(module) && devices_init(module) && size_init(module) &&
           named_tuples_init(module) && buffer_export_init() && callables_init(module) &&
           PyModule_AddType(module, &VariableType) == 0 &&
           PyModule_AddType(module, &OverridableType) == 0 && overriding_init(module) &&
           PyModule_AddType(module, &NodeType) == 0 &&
           PyModule_AddType(module, &ContextType) == 0 &&
           PyModule_AddType(module, &StorageType) == 0 &&
           PyModule_AddType(module, &RecorderType) == 0 &&
           PyModule_AddType(module, &RecordingType) == 0 &&
           PyModule_AddType(module, &GradModeBlockType) == 0 &&
           PyModule_AddFunctions(module, mode_functions) == 0 &&
           PyModule_AddFunctions(module, forward_mode_functions) == 0 &&
           PyModule_AddFunctions(module, vmap_functions) == 0 &&
           PyModule_AddFunctions(module, quick_module_functions) == 0 &&
           PyModule_AddFunctions(module, torch_name_functions) == 0 &&
           PyModule_AddFunctions(module, context_functions) == 0 &&
           PyModule_AddFunctions(module, composed_functions) == 0 && unpickling_init(module) &&
           distributions_init(module) && modules_init(module) && module_members_init(module) &&
           generators_init(module) && compile_init(module) && formats_init(module) &&
           add_methods() && add_ops(module);
}

/* The types and the ops are made once, so a process has one module, which every import gets. */
static PyObject *filled_module;

static PyObject *create_module(PyObject *Py_UNUSED(spec), PyModuleDef *definition) {
    if (!check_interpreter())
        return NULL;
    return filled_module ? Py_NewRef(filled_module) : PyModule_New(definition->m_name);
}

static int execute_module(PyObject *module) {
    if (filled_module)
        return 0;
    claim_interpreter();
    if (!check_gil_is_enabled() || !fill_module(module))
        return -1;
    filled_module = Py_NewRef(module);
    return 0;
}

/* Initialization is in two phases because only then does Python ask at each interpreter's import.
 * Otherwise it copies the first module's contents. No slot declares that the GIL is not needed. */
static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "varlib._varext",
    .m_doc = "varlib's core: the Variable type, its ops and the backward pass.",
    .m_methods =
        (PyMethodDef[]){{"_op_names", op_names, METH_NOARGS, "The names of all ops, as a set."},
                        {0}},
    .m_slots =
        (PyModuleDef_Slot[]){{Py_mod_create, create_module}, {Py_mod_exec, execute_module}, {0}},
};

PyMODINIT_FUNC PyInit__varext(void) {
    return PyModuleDef_Init(&module_definition);
}
