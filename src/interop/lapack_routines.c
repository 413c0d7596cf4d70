#include "interop/lapack_routines.h"

#include <dlfcn.h>

#include "interop/python_module.h"

/* The names in the wheels of NumPy 2 and of NumPy 1. Only their suffix tells that integers have 64
 * bits, so a plain name will not do. */
static void *find_routine(void *library, const char *name) {
    char symbol[32];
    snprintf(symbol, sizeof symbol, "scipy_%s_64_", name);
    void *routine = dlsym(library, symbol);
    return routine ? routine : dlsym(library, symbol + strlen("scipy_"));
}

static const LapackRoutines *routines_behind(const char *path) {
    static LapackRoutines found;
    void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return NULL;
#define FIND(name)                                    \
    if (!(found.name = find_routine(library, #name))) \
        return NULL;
    FOR_LAPACK_ROUTINES(FIND)
    return &found;
}

bool find_lapack_routines(const LapackRoutines **routines) {
    static LazyImport lapack_user = {.module = "varlib._core.numpy", .name = "path_of_lapack_user"};
    static const LapackRoutines *found;
    static bool has_looked;
    if (!has_looked) {
        PyObject *path = lazy_call(&lapack_user, "()");
        const char *text = path ? PyBytes_AsString(path) : NULL;
        if (text)
            found = routines_behind(text);
        Py_XDECREF(path);
        if (!text)
            return false;
        has_looked = true;
    }
    *routines = found;
    return true;
}
