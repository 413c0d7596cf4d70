#include "variable/modes.h"

int threads_in_inference_mode;
_Thread_local bool inference_mode_on;

_Thread_local bool imitating_forward_mode;

int active_modes;
_Thread_local PyObject *new_nodes;
