/* Holds a pod's namespaces open. */
#include <unistd.h>

int main(void) {
    return pause();
}
