/* Pages that take a chosen time to fault in, through userfaultfd. */
#include "fixture.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096

struct slow_page {
    int faults;
    int millis;
    struct uffdio_range range;
};

static void *serve_one_fault(void *argument) {
    struct slow_page *page = argument;
    struct uffd_msg fault;
    require(read(page->faults, &fault, sizeof fault) == sizeof fault, "read a fault");
    fixture_sleep(page->millis);
    struct uffdio_zeropage zeros = {.range = page->range};
    require(ioctl(page->faults, UFFDIO_ZEROPAGE, &zeros) == 0, "UFFDIO_ZEROPAGE");
    close(page->faults);
    free(page);
    return NULL;
}

static void slow_down(uintptr_t start, int millis) {
    struct slow_page *page = malloc(sizeof *page);
    require(page != NULL, "malloc");
    *page = (struct slow_page){syscall(SYS_userfaultfd, O_CLOEXEC), millis, {start, PAGE}};
    require(page->faults >= 0, "userfaultfd, which needs root and CONFIG_USERFAULTFD");
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register registration = {.range = page->range, .mode = UFFDIO_REGISTER_MODE_MISSING};
    require(ioctl(page->faults, UFFDIO_API, &api) == 0, "UFFDIO_API");
    require(ioctl(page->faults, UFFDIO_REGISTER, &registration) == 0, "UFFDIO_REGISTER");
    require(madvise((void *)start, PAGE, MADV_DONTNEED) == 0, "madvise");
    pthread_t server;
    require(pthread_create(&server, NULL, serve_one_fault, page) == 0, "pthread_create");
    pthread_detach(server);
}

JNIEXPORT jobject JNICALL Java_fixture_Natives_slowBuffer(JNIEnv *env, jclass class, jint millis) {
    void *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "mmap");
    slow_down((uintptr_t)start, millis);
    return (*env)->NewDirectByteBuffer(env, start, PAGE);
}

JNIEXPORT jobject JNICALL Java_fixture_Natives_slowFileBuffer(JNIEnv *env, jclass class, jint millis) {
    int file = syscall(SYS_memfd_create, "orders.idx", 0);
    require(file >= 0 && ftruncate(file, PAGE) == 0, "memfd_create");
    void *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(start != MAP_FAILED, "mmap");
    close(file);
    slow_down((uintptr_t)start, millis);
    return (*env)->NewDirectByteBuffer(env, start, PAGE);
}

JNIEXPORT void JNICALL Java_fixture_Natives_slowDownMiddle(JNIEnv *env, jclass class, jbyteArray array,
                                                           jint millis) {
    jsize length = (*env)->GetArrayLength(env, array);
    char *elements = (*env)->GetPrimitiveArrayCritical(env, array, NULL);
    slow_down((uintptr_t)(elements + length / 2) / PAGE * PAGE, millis);
    (*env)->ReleasePrimitiveArrayCritical(env, array, elements, JNI_ABORT);
}
