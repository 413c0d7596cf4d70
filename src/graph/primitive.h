/* An op as data: how to compute it, what its node keeps, and its gradient. dispatch/apply.h runs
 * one. Any other op is composed of these.
 *
 *     static const Primitive tril_op = {"TrilBackward0", tril_vjp, .forward = tril_forward,
 *                                       .params_size = sizeof(int64_t)};
 *
 * An op's `params` are its arguments other than Variables, in a struct of its own. */
#pragma once

#include "kernels/map.h"
#include "variable/variable.h"

#define SAVED_SLOTS 3
#define MAX_TEMPORARIES 20

/* What a gradient uses, and where it finds it in Backward.saved. An op that saves its third input
 * cannot also save its result. */
enum { USES_A = 1, USES_B = 2, USES_C = 4, USES_RESULT = 8 };
enum { USES_BOTH = USES_A | USES_B, USES_ALL = USES_BOTH | USES_C };
enum { SLOT_A, SLOT_B, SLOT_C, SLOT_RESULT = SLOT_C };

/* What a vjp has to work with. ops/common/vjp.h has more on writing one. */
typedef struct {
    Node *node;
    int input;              /* whose gradient is wanted */
    Variable *grad;         /* of the first output */
    Variable *const *grads; /* of every output; NULL where none arrived */
    Variable *saved[SAVED_SLOTS];
    const void *params; /* the node's */
    /* If not, no mode differentiates the vjp, and fused kernels will do. Those are real, so it is
     * set wherever a complex result has complex saved values. */
    bool create_graph;
    bool is_last_use; /* of `grad` by the engine. See apply_to_gradient */
    int temporary_count;
    Variable *temporaries[MAX_TEMPORARIES];
} Backward;

/* What a jvp has to work with. ops/common/jvp.h has the usual rules. */
typedef struct {
    Backward b; /* for temporaries, with the op's params and its inputs and result as `saved` */
    const Primitive *op;
    Variable *const *in, *const *tangents; /* NULL for an input that has none; one has */
    Py_ssize_t count;
    Variable *result;
} Forward;

struct Primitive {
    const char *name; /* of its nodes, if it has a gradient */
    /* The vector-Jacobian product: the gradient for one input, as a new reference. Without one the
     * op is never recorded. */
    Variable *(*vjp)(Backward *b);

    /* Checks the inputs, and gives a new Variable that has no history. It records nothing. A second
     * result that has no gradient, such as indices, goes through a pointer in the params. */
    Variable *(*forward)(const Primitive *op, Variable *const *in, Py_ssize_t count,
                         const void *params);
    /* In its place, for an op that gives a tuple of results with a gradient each. */
    PyObject *(*forward_many)(Variable *x, const void *params);
    /* The Jacobian-vector product: the result's tangent, as a new reference, or NULL with no
     * exception for zero. Elementwise ops and views need none, and any other with a vjp raises. */
    Variable *(*jvp)(Forward *f);
    const void *detail; /* lets several ops share those functions */

    /* What a node keeps. */
    uint16_t params_size;       /* it copies this much of the params */
    uint8_t saves[SAVED_SLOTS]; /* for the gradient of each input, if that is needed */
    uint8_t constant_inputs;    /* this many of the last inputs, such as labels, get no edge */
    /* A holomorphic op's gradient is conj(vjp(conj(grad))), and the engine does so wherever the
     * result and a saved value are complex. This says that the vjp gives the gradient as it is. */
    bool conjugates_itself;
    /* Optional, for whatever those cannot say. It runs last. */
    bool (*save)(Node *node, Variable *const *in, Variable *result, const void *params);

    /* For a node that is no op's: all its gradients at once, in place of a vjp. It has extras. The
     * results start as NULL, and the caller releases them, on failure too. */
    bool (*whole_vjp)(Node *node, Variable *const *grads, Variable **results);

    /* An elementwise op has these in place of a forward, and has no params. */
    const MapKernel *kernel;
    bool needs_float; /* integers and bools are converted to the default dtype */
    /* Optional: checks the operands (NULL if they are bad) and may choose another op for them. */
    const Primitive *(*refine)(Variable *const *operands, DType dtype);
};

/* The parameters of a forward and of a save, few of which use them all. */
#define FORWARD_ARGUMENTS                                               \
    MAYBE_UNUSED const Primitive *op, MAYBE_UNUSED Variable *const *in, \
        MAYBE_UNUSED Py_ssize_t count, MAYBE_UNUSED const void *params
#define SAVE_ARGUMENTS                                                           \
    Node *node, MAYBE_UNUSED Variable *const *in, MAYBE_UNUSED Variable *result, \
        MAYBE_UNUSED const void *params

/* The vjp of ops that only move, repeat or convert elements in ways that the engine undoes. */
static inline Variable *same_gradient(Backward *b) {
    return variable_ref(b->grad);
}
