/* Stands in for nk_interpreter.cpp: the host runs the model. As in TFLite Micro's arena, the
 * outputs lie where the inputs were, and what is not in use holds anything. */
#include <string.h>

#include "host.h"
#include "nk_private.h"

static uint32_t arena[1 << 17];

static size_t bytes(const nk_port *port) {
    const size_t sizes[] = {4, 1, 1, 2, 4};
    return port->count * sizes[port->storage];
}

static uint32_t *place(const nk_port *ports, int index) {
    return index ? place(ports, index - 1) + (bytes(&ports[index - 1]) + 3) / 4 : arena;
}

int nk_interpreter_start(void *inputs[NK_INPUTS], const void *outputs[NK_OUTPUTS]) {
    for (int i = 0; i < NK_INPUTS; i++) inputs[i] = place(nk_input_ports, i);
    for (int i = 0; i < NK_OUTPUTS; i++) outputs[i] = place(nk_output_ports, i);
    send(START, nk_model_data, sizeof nk_model_data);
    return 1;
}

int nk_interpreter_invoke(void) {
    send(INVOKE, nk_model_data, sizeof nk_model_data);
    for (int i = 0; i < NK_INPUTS; i++) send(INPUT, place(nk_input_ports, i), bytes(&nk_input_ports[i]));
    memset(arena, 0x58, (size_t)(place(nk_input_ports, NK_INPUTS) - arena) * 4);
    for (int i = 0; i < NK_OUTPUTS; i++) receive(place(nk_output_ports, i), bytes(&nk_output_ports[i]));
    return 1;
}
