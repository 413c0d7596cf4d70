/* A mode takes over every op and every kernel of one thread. See variable/modes.h for its cost. */
#pragma once

#include "graph/primitive.h"
#include "variable/modes.h"

typedef struct Launch Launch;

/* Each usually ends by calling its plain counterpart, such as apply_plain. */
typedef struct {
    void *(*apply)(const Primitive *op, Variable *const *in, Py_ssize_t count, const void *params);
    bool (*launch)(const Launch *call);
} Mode;

/* NULL unless active_modes counts it. */
extern _Thread_local const Mode *current_mode;

/* Returns the previous one. Either may be NULL. */
const Mode *swap_mode(const Mode *mode);
