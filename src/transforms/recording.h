/* A recording: all that one call did to Variables, in a form that can be repeated for others like
 * them. Its tape has the arithmetic, and the rest says which Variables it accepts and makes.
 *
 * A replay numbers its Variables, or *values*: the inputs, then their gradients, and then those
 * that it makes. The tape's slots are those numbers. */
#pragma once

#include "graph/history.h"
#include "graph/node_extras.h"
#include "transforms/pointer_map.h"
#include "transforms/tape/tape.h"

/* What a Variable is like, apart from its elements. */
typedef struct {
    DType dtype;
    uint8_t ndim, flags;
    bool is_inference;
    const int64_t *dims; /* sizes, and then strides */
} Form;

static inline Shape form_shape(const Form *form) {
    return (Shape){form->ndim, form->dims};
}

ALWAYS_INLINE bool has_layout(const Variable *x, const Form *form) {
    if (x->dtype != form->dtype || x->device != DEVICE_CPU || x->ndim != form->ndim)
        return false;
    for (int d = 0; d < 2 * x->ndim; d += 2)
        if (memcmp(x->sizes + d, form->dims + d, 2 * sizeof *x->sizes) != 0)
            return false;
    return true;
}

/* A value that comes from outside. */
typedef struct {
    Form form;
    PyTypeObject *type;
    bool requires_grad, has_history, is_view, retains_grad;
    bool is_plain;            /* those four are as for a Variable that has nothing but its flags */
    bool is_used, is_written; /* by the tape */
    int32_t grad, new_grad;   /* the value in its `grad` before and after the call, or NONE */
    int32_t counter;          /* the first outsider that has its version counter */
    uint32_t writes;          /* how far the call moves that, if this is the first */
    int64_t nbytes;           /* from its first element to the end of its last */
    /* A view in a wider dtype depends on these bits of the offset, which were `offset_bits`. */
    uint8_t offset_mask, offset_bits;
    /* Where that was when recording, and in the last replay whose aliasing was found to agree. */
    const char *recorded_address, *checked_address;
} Outsider;

static inline bool do_overlap(const Outsider *a, const char *a_start, const Outsider *b,
                              const char *b_start) {
    return ((uintptr_t)a_start < (uintptr_t)b_start + b->nbytes) &
           ((uintptr_t)b_start < (uintptr_t)a_start + a->nbytes);
}

/* Whether a backward pass that reaches x does anything besides what a recording has. */
static inline bool has_gradient_hooks(const Variable *x) {
    return x->hooks || node_has_hooks(x->grad_fn) || node_has_hooks(x->accumulator);
}

/* A value that a replay makes. */
typedef struct {
    Form form;
    int32_t source; /* whose storage it shares, or NONE if it is dense in a new one */
    int64_t offset; /* from the source's, in bytes */
    bool is_view, is_row_major;
    int32_t counter;  /* whose version counter it has, which may be itself */
    uint32_t version; /* if so */
    uint32_t age;     /* of a view without a history: how far that has moved since it was made */
    int32_t grad;     /* or NONE */
} Insider;

/* A number that the tape reads afresh from a dict in every replay, such as a learning rate. */
typedef struct {
    PyObject *dict, *key;
    int8_t item;      /* of the pair that is there, or NONE */
    bool is_positive; /* it must be, as a momentum decides which state there is */
    int32_t buffer;
    double value;
} Setting;

/* False, with no exception, if the dict has no such number. */
bool read_setting(Setting *setting);

typedef struct GraphTemplate GraphTemplate;

typedef struct Recording {
    PyObject_HEAD
    Tape *tape;           /* it owns the arrays below too */
    PyObject *references; /* a list, which keeps alive the objects that those point to */
    PyObject *guards;     /* a list: where each guard on a value comes from */
    Outsider *outsiders;
    Insider *insiders;
    Setting *settings; /* their slots follow the values' */
    int32_t *results;  /* values, or NONE */
    int32_t input_count, outsider_count, insider_count, setting_count, result_count;
    GraphTemplate *graph; /* NULL unless something that it makes has a history */
    bool grad_mode_off, in_inference_mode, runs_backward, writes, changes_grads;
    bool factorizes; /* which takes much of the thread's stack */
    bool is_finished, is_native, has_tried_native;
    DType default_dtype;
} Recording;

extern PyTypeObject RecordingType, RecorderType;

/* Any other outcome of a replay is the number of the guard on a value that failed. */
enum { REPLAYED = -1, REPLAY_FAILED = -2 /* with an exception */, TENSORS_DIFFER = -3 };

/* `inputs` (borrowed) correspond to the recorded ones. On REPLAYED `results` has new references,
 * and otherwise nothing has changed. Allocating can run Python code. */
int recording_replay(Recording *recording, Variable *const *inputs, Variable **results);

bool recording_go_native(Recording *recording);

/* Whether this thread is in a mode that must see every op, so that it can neither replay nor start
 * to record. */
bool is_any_mode_on(void);
