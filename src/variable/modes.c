#include "variable/modes.h"

int threads_in_inference_mode;
_Thread_local bool inference_mode_on;

_Thread_local bool imitating_forward_mode;

int node_watchers;
_Thread_local PyObject *new_nodes;
