/* Refuses the Nth request for memory that varlib's C makes, and counts the blocks that are live.
 *
 * The extension needs no support for this. Its calls to the C library are redirected through its
 * own table of imports, and Python's allocators are wrapped. Loaded by ctypes, on ELF systems. */
#include <Python.h>

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unwind.h>

/* As in injection.py. */
enum { PYTHON = 1, HEAP = 2, BLOCK = 4, THREAD = 8 };

_Atomic long live_blocks;
_Atomic int first_refused; /* its kind, or 0 if the call made too few requests */
static _Atomic bool armed;
static _Atomic long requests_to_grant;
static _Atomic int lasting_kinds;

static bool refuses(int kind) {
    if (!armed)
        return false;
    long left = requests_to_grant--;
    if (left == 0)
        first_refused = kind;
    return left == 0 || (left < 0 && lasting_kinds & kind);
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

/* Whose request it is. */

typedef struct {
    uintptr_t start, end;
} Range;

static Range extension, interpreter, this_library;

static bool contains(Range range, uintptr_t address) {
    return range.start <= address && address < range.end;
}

/* The innermost call of the extension on the C stack. */
typedef struct {
    uintptr_t place; /* on the stack, or 0 if there is none */
    bool is_direct;  /* nothing but Python's C API seems to lie between it and here */
    bool must_be_direct;
} Caller;

PyObject *call_refusing(PyObject *function, PyObject *args, long granted, int lasting);

static _Unwind_Reason_Code inspect_frame(struct _Unwind_Context *frame, void *result) {
    Caller *caller = result;
    uintptr_t address = _Unwind_GetIP(frame);
    if (contains(extension, address)) {
        caller->place = _Unwind_GetCFA(frame);
        return _URC_END_OF_STACK;
    }
    const uintptr_t function = _Unwind_GetRegionStart(frame);
    caller->is_direct &= (contains(this_library, address) || contains(interpreter, address)) &&
                         function != (uintptr_t)_PyEval_EvalFrameDefault;
    /* Unwinding is most of the search's time. */
    return function == (uintptr_t)call_refusing || (caller->must_be_direct && !caller->is_direct)
               ? _URC_END_OF_STACK
               : _URC_NO_REASON;
}

static Caller find_caller(bool must_be_direct) {
    Caller caller = {0, true, must_be_direct};
    _Unwind_Backtrace(inspect_frame, &caller);
    return caller;
}

/* For each Python function that is running, the place of the extension's call that led to it. An
 * optimizer may move parts of the bytecode loop elsewhere, so addresses alone do not show it. */
#define MAX_PYTHON_DEPTH 1024
static uintptr_t python_callers[MAX_PYTHON_DEPTH];
static unsigned python_depth;

/* A profiler, which has a second use. Python makes frame objects on demand, and up to 3.13 a
 * failure to make one drops the exception that is being raised, and a SystemError comes
 * instead. Under a profiler every frame has its object from the start. */
static int follow_calls(PyObject *Py_UNUSED(self), PyFrameObject *Py_UNUSED(frame), int event,
                        PyObject *Py_UNUSED(argument)) {
    if (event == PyTrace_CALL)
        python_callers[++python_depth % MAX_PYTHON_DEPTH] = find_caller(false).place;
    else if (event == PyTrace_RETURN)
        python_depth--;
    return 0;
}

static bool refuses_python(void) {
    Caller caller = armed ? find_caller(true) : (Caller){0};
    return caller.place && caller.place != python_callers[python_depth % MAX_PYTHON_DEPTH] &&
           refuses(PYTHON);
}

/* Grants `granted` requests, refuses one, and from then on refuses those of the lasting kinds. */
PyObject *call_refusing(PyObject *function, PyObject *args, long granted, int lasting) {
    first_refused = 0;
    requests_to_grant = granted;
    lasting_kinds = lasting;
    python_depth = 0;
    PyEval_GetFrame();
    PyEval_SetProfile(follow_calls, NULL);
    armed = true;
    PyObject *result = PyObject_Call(function, args, NULL);
    armed = false;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyEval_SetProfile(NULL, NULL);
    PyErr_Restore(type, exception, traceback);
    return result;
}

/* Python's allocators. The context is the allocator that was there before. */

static void *python_malloc(void *context, size_t nbytes) {
    const PyMemAllocatorEx *inner = context;
    return refuses_python() ? NULL : counted(inner->malloc(inner->ctx, nbytes));
}

static void *python_calloc(void *context, size_t count, size_t size) {
    const PyMemAllocatorEx *inner = context;
    return refuses_python() ? NULL : counted(inner->calloc(inner->ctx, count, size));
}

static void *python_realloc(void *context, void *block, size_t nbytes) {
    const PyMemAllocatorEx *inner = context;
    void *moved = refuses_python() ? NULL : inner->realloc(inner->ctx, block, nbytes);
    return block ? moved : counted(moved);
}

static void python_free(void *context, void *block) {
    const PyMemAllocatorEx *inner = context;
    live_blocks -= block != NULL;
    inner->free(inner->ctx, block);
}

static void wrap_python_allocators(void) {
    static const PyMemAllocatorDomain domains[] = {PYMEM_DOMAIN_RAW, PYMEM_DOMAIN_MEM,
                                                   PYMEM_DOMAIN_OBJ};
    static PyMemAllocatorEx inner[3];
    for (int i = 0; i < 3; i++) {
        PyMem_GetAllocator(domains[i], &inner[i]);
        PyMem_SetAllocator(domains[i], &(PyMemAllocatorEx){&inner[i], python_malloc, python_calloc,
                                                           python_realloc, python_free});
    }
}

/* The C library, as the extension sees it. */

static void *heap_malloc(size_t nbytes) {
    return refuses(HEAP) ? NULL : counted(malloc(nbytes));
}

static void *heap_calloc(size_t count, size_t size) {
    return refuses(HEAP) ? NULL : counted(calloc(count, size));
}

static void *heap_realloc(void *block, size_t nbytes) {
    return !block ? heap_malloc(nbytes) : refuses(HEAP) ? NULL : realloc(block, nbytes);
}

static void *heap_aligned_alloc(size_t alignment, size_t nbytes) {
    return refuses(HEAP) ? NULL : counted(aligned_alloc(alignment, nbytes));
}

static void heap_free(void *block) {
    live_blocks -= block != NULL;
    free(block);
}

static int block_memalign(void **block, size_t alignment, size_t nbytes) {
    int error = refuses(BLOCK) ? ENOMEM : posix_memalign(block, alignment, nbytes);
    live_blocks += error == 0;
    return error;
}

static void *block_mmap(void *at, size_t nbytes, int access, int flags, int file, off_t offset) {
    return refuses(BLOCK) ? MAP_FAILED : mmap(at, nbytes, access, flags, file, offset);
}

static int thread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                         void *argument) {
    return refuses(THREAD) ? EAGAIN : pthread_create(thread, attributes, run, argument);
}

static int thread_set_specific(pthread_key_t key, const void *value) {
    return refuses(THREAD) ? ENOMEM : pthread_setspecific(key, value);
}

static const struct {
    const char *name;
    void *function;
} replacements[] = {
    {"malloc", heap_malloc},
    {"calloc", heap_calloc},
    {"realloc", heap_realloc},
    {"aligned_alloc", heap_aligned_alloc},
    {"free", heap_free},
    {"posix_memalign", block_memalign},
    {"mmap", block_mmap},
    {"mmap64", block_mmap},
    {"pthread_create", thread_create},
    {"pthread_setspecific", thread_set_specific},
};

/* Redirecting the extension's imports. */

static uintptr_t dynamic_entry(const ElfW(Dyn) * entry, ElfW(Sxword) tag) {
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_ptr : 0;
}

/* glibc makes these addresses absolute, and musl does not. */
static const void *dynamic_table(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag, uintptr_t base) {
    uintptr_t address = dynamic_entry(dynamic, tag);
    return (const void *)(address < base ? base + address : address);
}

static void redirect(const ElfW(Dyn) * dynamic, uintptr_t base, int table_tag, int size_tag) {
    const ElfW(Rela) *relocations = dynamic_table(dynamic, table_tag, base);
    const ElfW(Sym) *symbols = dynamic_table(dynamic, DT_SYMTAB, base);
    const char *names = dynamic_table(dynamic, DT_STRTAB, base);
    uintptr_t page = sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < dynamic_entry(dynamic, size_tag) / sizeof *relocations; i++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        uintptr_t slot = base + relocations[i].r_offset;
        for (size_t r = 0; r < sizeof replacements / sizeof *replacements; r++)
            if (strcmp(name, replacements[r].name) == 0 &&
                mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE) == 0)
                *(void **)slot = replacements[r].function;
    }
}

static int visit_library(struct dl_phdr_info *library, size_t Py_UNUSED(size), void *in_extension) {
    uintptr_t base = library->dlpi_addr;
    Range range = {UINTPTR_MAX, 0};
    const ElfW(Dyn) *dynamic = NULL;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = base + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = (const void *)start;
        if (segment->p_type == PT_LOAD)
            range = (Range){Py_MIN(range.start, start), start + segment->p_memsz};
    }
    if (contains(range, (uintptr_t)_PyEval_EvalFrameDefault))
        interpreter = range;
    if (contains(range, (uintptr_t)visit_library))
        this_library = range;
    if (contains(range, (uintptr_t)in_extension)) {
        extension = range;
        redirect(dynamic, base, DT_RELA, DT_RELASZ);
        redirect(dynamic, base, DT_JMPREL, DT_PLTRELSZ);
    }
    return 0;
}

/* Once for the process. The type is one that the extension defines statically. */
void install(PyObject *static_type) {
    dl_iterate_phdr(visit_library, static_type);
    wrap_python_allocators();
}
