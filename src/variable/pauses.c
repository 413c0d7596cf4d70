#include "variable/pauses.h"

typedef struct KeptBlock {
    Block *block;
    struct KeptBlock *next;
} KeptBlock;

static int pauses;
static KeptBlock *kept_blocks;

/* Python calls this between bytecodes, where an op that is not paused holds no pointers. */
static int release_kept_blocks(void *Py_UNUSED(ignored)) {
    while (kept_blocks && pauses == 0) {
        const KeptBlock kept = *kept_blocks;
        PyMem_RawFree(kept_blocks);
        kept_blocks = kept.next;
        block_release(kept.block);
    }
    return 0;
}

void pause_begin(void) {
    pauses++;
}

/* The op has yet to queue its kernel. If Python refuses the call, the next pause asks again. */
void pause_end(void) {
    if (--pauses == 0 && kept_blocks)
        Py_AddPendingCall(release_kept_blocks, NULL);
}

bool is_any_op_paused(void) {
    return pauses > 0;
}

bool keep_through_pauses(Block *block) {
    KeptBlock *kept = PyMem_RawMalloc(sizeof *kept);
    if (!kept)
        return PyErr_NoMemory();
    *kept = (KeptBlock){block_retain(block), kept_blocks};
    kept_blocks = kept;
    return true;
}
