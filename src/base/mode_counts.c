#include "base/mode_counts.h"

int active_modes, storage_watchers;
