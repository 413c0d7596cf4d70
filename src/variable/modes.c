#include "variable/modes.h"

_Thread_local bool inference_mode_on;

_Thread_local PyObject *new_nodes;
_Thread_local const Mode *current_mode;

const Mode *swap_mode(const Mode *mode) {
    const Mode *previous = current_mode;
    const int change = (mode != NULL) - (previous != NULL);
    active_modes += change;
    storage_watchers += change;
    current_mode = mode;
    return previous;
}
