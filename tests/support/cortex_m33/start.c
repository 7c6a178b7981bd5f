/* The vector table of qemu's mps2-an505. newlib's _start does the rest, through semihosting. */
#include <stdint.h>

void _start(void);
void _exit(int status);
extern uint32_t __stack;

static void reset(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switch the FPU on */
    __asm__ volatile("dsb; isb");
    _start();
}

static void fault(void) { _exit(70); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors = {&__stack, {reset, fault, fault, fault, fault, fault}};
