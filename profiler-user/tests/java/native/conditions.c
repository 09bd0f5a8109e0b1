/* Waits on locks that are laid out as HotSpot's, with whichever C library this is built for.
   Prints the size of a Parker, and each waiter's thread id with the start of its condition. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct lock {
    void *owner;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    const char *name;
};

struct parker {
    int counter, index;
    pthread_mutex_t mutex;
    pthread_cond_t conditions[2];
};

static void *await(void *argument) {
    struct lock *lock = argument;
    long thread = syscall(SYS_gettid);
    struct timespec limit = {time(NULL) + 600, 0};
    pthread_mutex_lock(&lock->mutex);
    printf("%ld %lu %s\n", thread, (unsigned long) &lock->condition, lock->name);
    fflush(stdout);
    if (thread % 2 == 0) {
        pthread_cond_wait(&lock->condition, &lock->mutex);
    } else {
        pthread_cond_timedwait(&lock->condition, &lock->mutex, &limit);
    }
    return NULL;
}

int main(void) {
    static struct lock locks[] = {
        {NULL, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, "SystemDictionary_lock"},
        {NULL, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, "Heap_lock"},
    };
    printf("%zu\n", sizeof(struct parker));
    for (int i = 0; i < 8; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, await, &locks[i / 4]);
    }
    return getchar() == EOF ? 0 : 1;
}
