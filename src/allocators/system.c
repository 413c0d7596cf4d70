#define _GNU_SOURCE
#include "allocators/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#if defined(__linux__)
#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#endif

#include "allocators/allocator.h"

/* Large enough to contain a whole 2 MiB page wherever it starts. */
#define HUGE_PAGE_THRESHOLD ((size_t)4 << 20)

/* Huge pages spare a large buffer most of its page faults. The advice may be refused. */
static void advise_huge_pages(void *data, size_t nbytes) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
    size_t to_next_page = -(uintptr_t)data % (uintptr_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)data + to_next_page, nbytes - to_next_page, MADV_HUGEPAGE);
#else
    (void)data, (void)nbytes;
#endif
}

void *system_allocate(size_t nbytes) {
    void *data;
    if (posix_memalign(&data, CPU_ALIGNMENT, nbytes) != 0)
        return NULL;
    if (nbytes >= HUGE_PAGE_THRESHOLD)
        advise_huge_pages(data, nbytes);
    return data;
}

void system_trim(void) {
#if defined(__linux__) && defined(__GLIBC__)
    malloc_trim(0);
#endif
}

#if defined(__linux__)

/* The first two numbers in a file. Returns how many there were. */
static int read_numbers(const char *path, long *first, long *second) {
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count;
}

static int read_setting(const char *folder, const char *name, long *first, long *second) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? read_numbers(path, first, second) : 0;
}

/* The whole cores that a control group's own quota allows, in either version of the interface.
 * Version 2 writes "max" for no quota, and version 1 writes -1. */
static long quota_of(const char *folder) {
    long quota, period, unused;
    bool is_known = read_setting(folder, "cpu.max", &quota, &period) == 2 ||
                    (read_setting(folder, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                     read_setting(folder, "cpu.cfs_period_us", &period, &unused) == 1);
    return is_known && quota > 0 && period > 0 ? quota / period : LONG_MAX;
}

/* Lowers `cores` to the quota of a group and of each of its ancestors. A container may have its own
 * group mounted as the root, and then the folders that the full name gives are absent. */
static long within_quotas(long cores, const char *mount, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, strcmp(group, "/") == 0 ? "" : group);
    for (;;) {
        long quota = quota_of(folder);
        cores = quota < cores ? quota : cores;
        char *slash = strrchr(folder + strlen(mount), '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* Each line of the file is "number:controllers:group", with no controllers for version 2. */
static long within_control_groups(long cores) {
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file)
        return within_quotas(cores, "/sys/fs/cgroup", "/");
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            cores = within_quotas(cores, "/sys/fs/cgroup", group);
        else if (group && lists_cpu(controllers))
            cores = within_quotas(cores, "/sys/fs/cgroup/cpu", group);
    }
    fclose(file);
    return cores;
}

int system_core_count(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN), value, unused;
    if (read_numbers("/sys/devices/system/cpu/smt/active", &value, &unused) == 1 && value == 1)
        cores /= 2; /* two hardware threads share one core's vector units */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < cores)
        cores = CPU_COUNT(&allowed);
    cores = within_control_groups(cores);
    return cores > 1 ? (int)cores : 1;
}

StackBounds system_stack_bounds(void) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return (StackBounds){0};
    void *lowest;
    size_t nbytes;
    int error = pthread_attr_getstack(&attributes, &lowest, &nbytes);
    pthread_attr_destroy(&attributes);
    if (error)
        return (StackBounds){0};
#if !defined(__GLIBC__)
    /* For the main thread, musl gives only as much as the stack has grown to so far. */
    if (syscall(SYS_gettid) == getpid()) {
        struct rlimit limit;
        if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
            return (StackBounds){0};
        return (StackBounds){(char *)lowest + nbytes - limit.rlim_cur, limit.rlim_cur};
    }
#endif
    return (StackBounds){lowest, nbytes};
}

#else

int system_core_count(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores > 1 ? (int)cores : 1;
}

StackBounds system_stack_bounds(void) {
#if defined(__APPLE__)
    size_t nbytes = pthread_get_stacksize_np(pthread_self());
    return (StackBounds){(char *)pthread_get_stackaddr_np(pthread_self()) - nbytes, nbytes};
#else
    return (StackBounds){0};
#endif
}

#endif
