/* The optimizers' steps on a device, with as many parameters in each launch as can share it. */
#include "cuda/compute.h"

#include "cuda/kernels/update_parameters.h"

static const char update_file[] = "update";

/* Whether one of the two writes what the other uses, as when a parameter is listed twice. */
static bool interfere(const UpdateMember *a, const UpdateMember *b, int64_t item_size) {
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        uintptr_t start = (uintptr_t)a->arrays[i], end = start + a->count * item_size;
        for (int j = i == UPDATE_GRAD ? UPDATE_PARAMETER : 0; start && j < UPDATE_ARRAYS; j++) {
            uintptr_t other = (uintptr_t)b->arrays[j];
            if (other && other < end && start < other + b->count * item_size)
                return true;
        }
    }
    return false;
}

static bool can_join(const UpdateParameters *p, const UpdateMember *member,
                     const UpdateFactors *factors, DType dtype) {
    for (int m = 0; m < p->member_count; m++)
        if (interfere(&p->members[m], member, dtype_size(dtype)))
            return false;
    size_t nbytes = BY_FLOAT(dtype, sizeof factors->in_float, sizeof factors->in_double);
    return p->member_count == 0 || memcmp(&p->factors, factors, nbytes) == 0;
}

/* Adds the members to *applied. */
static bool launch_and_clear(Device device, const KernelName *name, UpdateParameters *p,
                             int *applied) {
    bool queued = cuda_launch(device, name, grid_of_blocks(p->chunk_count, BLOCK_THREADS), p);
    *applied += queued ? p->member_count : 0;
    p->member_count = p->chunk_count = 0;
    return queued;
}

bool cuda_update_batch(Device device, DType dtype, void *context) {
    UpdateBatchJob *job = context;
    const KernelName name = {update_file, job->rule->name, dtype, dtype, 0};
    job->applied = 0;
    if (job->count == 0)
        return cuda_load(device, &name);
    for (int i = 0; i < job->count; i++) /* before a launch can run Python code */
        advance_numbers(&job->updates[i]);
    UpdateParameters p;
    p.member_count = p.chunk_count = 0;
    for (const UpdateJob *update = job->updates; update < job->updates + job->count; update++) {
        UpdateMember member = {.count = update->count};
        memcpy(member.arrays, update->arrays, sizeof member.arrays);
        UpdateFactors factors;
        job->rule->find_factors(dtype, update, &factors);
        if (!can_join(&p, &member, &factors, dtype) &&
            !launch_and_clear(device, &name, &p, &job->applied))
            return false;
        member.first_chunk = p.chunk_count;
        p.factors = factors;
        p.members[p.member_count++] = member;
        p.chunk_count += (member.count - 1) / UPDATE_CHUNK + 1;
    }
    return launch_and_clear(device, &name, &p, &job->applied);
}
