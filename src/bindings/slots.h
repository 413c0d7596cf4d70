/* The parts from which _varext.c assembles the types and the module. */
#pragma once

#include "ops/op.h"

/* The function and the flags of a PyMethodDef. */
#define FAST_CALL(function) (PyCFunction)(void (*)(void)) function, METH_FASTCALL

/* construct.c */
PyObject *variable_tp_new(PyTypeObject *type, PyObject *args, PyObject *kwargs);
int variable_tp_init(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *variable_vectorcall(PyObject *type, PyObject *const *args, size_t nargsf,
                              PyObject *keywords);
/* An instance of `type` that takes over a private leaf's data and flags. Consumes the leaf. */
Variable *variable_into_type(Variable *leaf, PyTypeObject *type);

/* operators.c */
extern PyNumberMethods variable_as_number;
PyObject *variable_richcompare(PyObject *self, PyObject *other, int op);
int variable_contains(PyObject *self, PyObject *value);

/* indexing.c */
extern PyMappingMethods variable_as_mapping;
extern PySequenceMethods variable_as_sequence;
PyObject *variable_iter(PyObject *self);

/* descriptors.c */
extern PyGetSetDef variable_getset[];
/* Each raises unless the value may be assigned to a Variable like `owner`. */
bool check_grad_matches(const Variable *grad, const Variable *owner);
bool check_flags(DType dtype, bool requires_grad, bool is_volatile);
bool set_requires_grad(Variable *self, bool requires_grad);

/* values.c */
extern PyMethodDef value_methods[];
extern const OpDefinition value_ops[];
PyObject *variable_repr(PyObject *self);
PyObject *variable_to_float(PyObject *self);
PyObject *variable_to_int(PyObject *self);
PyObject *variable_to_index(PyObject *self);
int variable_to_bool(PyObject *self);

/* layout.c */
extern PyMethodDef layout_methods[];
extern const OpDefinition layout_ops[];

/* cuda.c */
extern const OpDefinition cuda_ops[];

/* exchange.c */
extern PyMethodDef exchange_methods[];
extern PyBufferProcs variable_as_buffer;
extern const OpDefinition exchange_ops[];

/* dlpack_methods.c */
extern const OpDefinition dlpack_ops[];

/* state.c, pickling.c and unpickling.c */
extern PyMethodDef state_methods[], pickling_methods[];
extern const OpDefinition state_ops[];
bool unpickling_init(PyObject *module);
/* Raises for a Variable that is not a leaf. */
bool check_has_state(const Variable *self);

/* backward.c, tracking.c and modes.c */
extern const OpDefinition backward_ops[], tracking_ops[];
extern PyMethodDef mode_functions[], forward_mode_functions[], quick_module_functions[];
extern PyMethodDef torch_name_functions[];
extern PyMethodDef vmap_functions[];
extern PyTypeObject GradModeBlockType;

/* composed.c and overridable.c */
extern PyMethodDef composed_functions[];
extern PyTypeObject OverridableType;

/* optimizers.c */
extern const OpDefinition optimizer_ops[];

/* modules.c, module_members.c and distributions.c */
bool modules_init(PyObject *module);
bool module_members_init(PyObject *module);
bool distributions_init(PyObject *module);

/* node_type.c */
extern PyMethodDef node_methods[];
extern PyGetSetDef node_getset[];
PyObject *node_repr(PyObject *self);
/* A new reference to the node, or None for NULL. */
PyObject *node_for_python(Node *node);
/* Raises unless the object is a node whose first output a Variable could be. */
bool check_creator(PyObject *object);
/* Puts a hook in a dict, and returns its handle. A NULL dict passes through. */
PyObject *add_hook(PyObject *hooks, PyObject *hook);

/* context_type.c */
extern PyMethodDef context_methods[], context_functions[];
extern PyGetSetDef context_getset[];

/* queries.c */
extern const OpDefinition query_ops[];

/* settings.c, memory_stats.c and allocator_choice.c */
extern const OpDefinition settings_ops[], memory_ops[], allocator_ops[], vmap_ops[];
bool settings_from_environment(void);
