#include "kernels/cpu/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "allocators/allocator.h"
#include "allocators/system.h"

/* An idle worker watches for the next job this long, and then sleeps. That bridges the Python
 * between two ops, and soon frees the core for BLAS's threads or another process. */
#define WATCH_NANOSECONDS 200000
/* A worker that loses its core in the middle of a piece holds up the whole job. So it offers the
 * core between jobs this often, to any thread that wants it, such as a spinning one of BLAS or
 * OpenMP. */
#define TURN_NANOSECONDS 1000000
/* Each thread's share is cut into this many pieces, so that others can take over its last ones. */
#define PIECES_PER_SHARE 4

/* Only a worker moves itself to WORKING or ASLEEP, and only the pool's owner makes other moves. */
typedef enum { IDLE, ASLEEP, INVITED, WORKING, DISMISSED } WorkerState;

typedef struct {
    _Alignas(CPU_ALIGNMENT) _Atomic WorkerState state;
    pthread_mutex_t mutex;
    pthread_cond_t alarm;
    pthread_t thread;
} Worker;

/* A thread starts on the same part of the range each time, which its own cache may still hold. */
typedef struct {
    _Alignas(CPU_ALIGNMENT) _Atomic int64_t next;
    int64_t end;
} Share;

/* Held for the length of a job. It guards all that follows but the limit. */
static pthread_mutex_t ownership = PTHREAD_MUTEX_INITIALIZER;
static Worker workers[MAX_THREADS]; /* the first stands for the caller, and is unused */
static int started = 1;
static Share shares[MAX_THREADS];
static struct {
    _Alignas(CPU_ALIGNMENT) RangeTask task;
    const void *job;
    int64_t piece;
    int width;
} current;

static _Atomic int thread_limit; /* 0 until it is set or first needed */

int parallel_thread_limit(void) {
    if (!thread_limit)
        parallel_set_thread_limit(system_core_count());
    return thread_limit;
}

void parallel_set_thread_limit(int count) {
    thread_limit = count < MAX_THREADS ? count : MAX_THREADS;
}

static void take_part(int thread) {
    for (int i = 0; i < current.width; i++) {
        Share *share = &shares[(thread + i) % current.width];
        while (share->next < share->end) {
            int64_t begin = atomic_fetch_add(&share->next, current.piece);
            int64_t left = share->end - begin;
            if (left > 0)
                current.task(current.job, begin,
                             left < current.piece ? share->end : begin + current.piece, thread);
        }
    }
}

static bool change_state(Worker *worker, WorkerState from, WorkerState to) {
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The worker's side. */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void wait_while_idle(Worker *self) {
    for (int64_t bedtime = now() + WATCH_NANOSECONDS; now() < bedtime;)
        for (int i = 0; i < 64; i++, relax())
            if (self->state != IDLE)
                return;
    pthread_mutex_lock(&self->mutex);
    change_state(self, IDLE, ASLEEP);
    while (self->state == ASLEEP)
        pthread_cond_wait(&self->alarm, &self->mutex);
    pthread_mutex_unlock(&self->mutex);
}

static void *work(void *worker) {
    Worker *self = worker;
    for (int64_t turn_ends = 0; self->state != DISMISSED;) {
        if (change_state(self, INVITED, WORKING)) {
            take_part((int)(self - workers));
            self->state = IDLE;
        }
        if (now() > turn_ends) {
            sched_yield();
            turn_ends = now() + TURN_NANOSECONDS;
        }
        wait_while_idle(self);
    }
    return NULL;
}

/* The owner's side. */

static void tell(Worker *worker, WorkerState news) {
    if (atomic_exchange(&worker->state, news) == ASLEEP) {
        pthread_mutex_lock(&worker->mutex);
        pthread_mutex_unlock(&worker->mutex); /* so it is now waiting, or has seen the news */
        pthread_cond_signal(&worker->alarm);
    }
}

/* A worker that has not yet started is not waited for, since another program may have its core. */
static void withdraw_or_await(Worker *worker) {
    if (change_state(worker, INVITED, IDLE))
        return;
    for (int64_t spins = 0; worker->state == WORKING; spins++)
        if (spins < 4096)
            relax();
        else
            sched_yield();
}

/* A child would have none of the workers, so both processes start theirs anew when needed. */
static void before_fork(void) {
    pthread_mutex_lock(&ownership);
    for (; started > 1; started--) {
        Worker *worker = &workers[started - 1];
        tell(worker, DISMISSED);
        pthread_join(worker->thread, NULL);
    }
}

static void after_fork(void) {
    pthread_mutex_unlock(&ownership);
}

static bool survives_fork;

static void prepare_for_forks(void) {
    survives_fork = pthread_atfork(before_fork, after_fork, after_fork) == 0;
}

/* Workers block every signal, which leaves them to Python's threads. */
static bool start_worker(Worker *worker) {
    *worker = (Worker){IDLE, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool running = pthread_create(&worker->thread, NULL, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return running;
}

static void divide(int width, int64_t count, int64_t grain) {
    int64_t grains = (count - 1) / grain + 1, each = grains / width, extra = grains % width;
    int64_t begin = 0;
    for (int i = 0; i < width; i++) {
        atomic_store_explicit(&shares[i].next, begin, memory_order_relaxed);
        shares[i].end = begin = i == width - 1 ? count : begin + (each + (i < extra)) * grain;
    }
    current.width = width;
    current.piece = ((grains - 1) / (width * PIECES_PER_SHARE) + 1) * grain;
}

void parallel_run(int width, int64_t count, int64_t grain, RangeTask task, const void *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    if (!survives_fork || pthread_mutex_trylock(&ownership) != 0) {
        task(job, 0, count, 0);
        return;
    }
    if (width > (count - 1) / grain + 1)
        width = (int)((count - 1) / grain + 1);
    while (started < width && start_worker(&workers[started]))
        started++;
    width = width < started ? width : started;
    current.task = task;
    current.job = job;
    divide(width, count, grain);
    for (int i = 1; i < width; i++)
        tell(&workers[i], INVITED);
    take_part(0);
    for (int i = 1; i < width; i++)
        withdraw_or_await(&workers[i]);
    pthread_mutex_unlock(&ownership);
}
