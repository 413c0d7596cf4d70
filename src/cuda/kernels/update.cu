/* Applies the update rule that FORMULA names, to arrays of type T. */
#include "cuda/kernels/update_parameters.h"

#include "base/compiler.h"

typedef UPDATE_FACTORS(T) UpdateFactors_here;

#define FOR_EACH_ELEMENT(i) for (int i = threadIdx.x; i < (int)job->count; i += blockDim.x)
#define DECAYED(which, beta, step) pow(beta, step)
#define NAME(name) name##_here
#define SQRT BY_PRECISION(T, sqrtf, (sqrt))
#include "kernels/update_template.h"

#define RULE_FOR(name) name##_here
#define RULE(name) RULE_FOR(name)

static inline UpdateJob chunk_of(const UpdateMember &member, int64_t chunk) {
    const int64_t start = (chunk - member.first_chunk) * UPDATE_CHUNK, rest = member.count - start;
    UpdateJob part = {};
    part.count = rest < UPDATE_CHUNK ? rest : UPDATE_CHUNK;
    for (int k = 0; k < UPDATE_ARRAYS; k++)
        if (member.arrays[k])
            part.arrays[k] = member.arrays[k] + start * sizeof(T);
    return part;
}

KERNEL(UpdateParameters) {
    UpdateFactors_here factors;
    memcpy(&factors, &p.factors, sizeof factors);
    int member = 0;
    for (int64_t chunk = blockIdx.x; chunk < p.chunk_count; chunk += gridDim.x) {
        while (member + 1 < p.member_count && p.members[member + 1].first_chunk <= chunk)
            member++;
        const UpdateJob part = chunk_of(p.members[member], chunk);
        RULE(FORMULA)(factors, &part);
    }
}
