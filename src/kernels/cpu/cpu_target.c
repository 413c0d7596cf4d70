#include "kernels/cpu/cpu_target.h"

#include <string.h>

CpuTarget cpu_target = TARGET_PORTABLE;

const char *cpu_target_name(CpuTarget target) {
    static const char *const names[] = {"portable", "avx2", "avx512"};
    return names[target];
}

bool cpu_target_is_usable(CpuTarget target) {
#if defined(__x86_64__)
    if (target == TARGET_AVX2)
        return __builtin_cpu_supports("avx2") &&
               __builtin_cpu_supports("fma"); /* and so F16C, which is older */
    if (target == TARGET_AVX512)
        return cpu_target_is_usable(TARGET_AVX2) && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
#endif
    return target == TARGET_PORTABLE;
}

bool cpu_target_select(const char *name) {
    for (int target = TARGET_COUNT - 1; target >= 0; target--) {
        if (cpu_target_is_usable(target) && (!name || !strcmp(name, cpu_target_name(target)))) {
            cpu_target = target;
            return true;
        }
    }
    return false;
}
