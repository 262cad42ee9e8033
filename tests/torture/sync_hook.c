/* Preloaded into a process, it asks the test before every sync, SQLite's too.
 * The test answers with an errno, or with 0. Nothing is really synced. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int fsync(int descriptor) {
    struct sockaddr_un test = {.sun_family = AF_UNIX};
    strncpy(test.sun_path, getenv("KAYSER_TEST_SYNCS"), sizeof test.sun_path - 1);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unsigned char answer = 0;
    if (connect(line, (struct sockaddr *)&test, sizeof test) == 0) {
        dprintf(line, "/proc/%d/fd/%d", getpid(), descriptor);
        while (read(line, &answer, 1) < 0 && errno == EINTR) {}
    }
    close(line);
    errno = answer;
    return answer ? -1 : 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }
