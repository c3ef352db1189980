/* Keeps a read of a mapped file that has been cut short from killing the process.
 *
 * Such a read raises SIGBUS. The handler puts zeros in place of the mapping and notes the damage;
 * the read then completes, and the mapping's owner raises an error in place of using the result. */
#ifndef FEEDLINE_MAPPED_H
#define FEEDLINE_MAPPED_H

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { MOST_MAPPINGS = 1 << 16, LARGE_MAPPING_BYTES = 1 << 26 };

typedef struct {
    char *volatile start;
    volatile size_t size;
    volatile int damaged;
} Mapping;

static Mapping mappings[MOST_MAPPINGS];
static struct sigaction earlier_action;
static volatile sig_atomic_t passed_on;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    const char *address = (const char *)info->si_addr;
    (void)context;
    for (Mapping *m = mappings; info->si_code > 0 && m < mappings + MOST_MAPPINGS; m++) {
        if (m->start && address >= m->start && address < m->start + m->size) {
            m->damaged = 1;
            const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
            if (mmap(m->start, m->size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
        }
    }
    /* Not ours. The earlier handler may hand the signal back, so it gets only one turn. */
    if (passed_on++) {
        signal(number, SIG_DFL);
    } else {
        sigaction(number, &earlier_action, NULL);
    }
    if (info->si_code <= 0) raise(number);
}

/* Called before each read, since libraries such as faulthandler install handlers of their own. */
static void guard_mappings(void) {
    struct sigaction ours = {0}, current;
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction == on_bus_error) return;
    ours.sa_sigaction = on_bus_error;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigemptyset(&ours.sa_mask);
    sigaction(SIGBUS, &ours, &earlier_action);
}

static void *unmap_and_free(void *mapping) {
    munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size);
    free(mapping);
    return NULL;
}

/* Unmapping takes time for each page, so a large file is left to a thread of its own. Not so under
 * a limit on address space, where the next file may need the room at once. */
static void unmap(char *start, size_t size) {
    struct rlimit space;
    if (size >= LARGE_MAPPING_BYTES && !getrlimit(RLIMIT_AS, &space) &&
        space.rlim_cur == RLIM_INFINITY) {
        Mapping *mapping = (Mapping *)malloc(sizeof *mapping);
        pthread_t thread;
        if (mapping) {
            mapping->start = start, mapping->size = size;
            if (!pthread_create(&thread, NULL, unmap_and_free, mapping)) {
                pthread_detach(thread);
                return;
            }
            free(mapping);
        }
    }
    munmap(start, size);
}

#endif
