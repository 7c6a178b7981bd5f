#include "host.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void send(int what, const void *data, size_t size) {
    static FILE *out;
    const uint32_t header[] = {(uint32_t)what, size};
    if (!out) out = fopen("/dev/stdout", "wb");
    fwrite(header, 1, sizeof header, out);
    fwrite(data, 1, size, out);
    fflush(out);
}

void receive(void *data, size_t size) {
    static FILE *in;
    if (!in) in = fopen("/dev/stdin", "rb");
    if (fread(data, 1, size, in) != size) exit(71);
}
