/* Real values, as the model's inputs store them. */
#include "nk_private.h"

static void fill(int input, const float *values) {
    const nk_port *port = &nk_input_ports[input];
    for (size_t i = 0; i < port->count; i++) nk_store(port, nk_inputs[input], i, values[i]);
}

void nk_reset_input(void) {}

int nk_feed({% for at in fed %}const float *values{{ at }}{{ ", " if not loop.last }}{% endfor %}) {
    if (!nk_begin_feed()) return NK_ERROR_RUN;
//% for at in fed
    fill({{ at }}, values{{ at }});
//% endfor
    return nk_run();
}
