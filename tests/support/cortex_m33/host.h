/* Talking to the test, through semihosting. */
#include <stddef.h>

enum { START, INVOKE, INPUT, REPORT };

void send(int what, const void *data, size_t size);
void receive(void *data, size_t size);

#define report(value) send(REPORT, &(value), sizeof(value))
