/* What the files of this folder share. Your program needs only nk_model.h. */
#ifndef NK_PRIVATE_H
#define NK_PRIVATE_H

#include "nk_model.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NK_INPUTS {{ inputs | length }}
#define NK_OUTPUTS {{ outputs | length }}

typedef enum { NK_F32, NK_I8, NK_U8, NK_I16, NK_I32 } nk_storage;

/* An input or an output. A stored value q means (q - zero_point) * scale. */
typedef struct {
    nk_storage storage;
    float scale;
    int32_t zero_point;
    uint32_t count;
} nk_port;

extern const uint8_t nk_model_data[{{ model | length }}];
extern const nk_port nk_input_ports[NK_INPUTS], nk_output_ports[NK_OUTPUTS];

/* nk_interpreter.cpp. Both return 0 if they fail. The tensors share their memory, so an input
 * must be written anew before each run, and writing it spoils the outputs. */
int nk_interpreter_start(void *inputs[NK_INPUTS], const void *outputs[NK_OUTPUTS]);
int nk_interpreter_invoke(void);

/* nk_model.c */
extern void *nk_inputs[NK_INPUTS]; /* NULL until nk_init has succeeded */
float nk_load(const nk_port *port, const void *data, size_t index);
void nk_store(const nk_port *port, void *data, size_t index, float value);
int nk_begin_feed(void);
int nk_run(void);

/* nk_input.c */
void nk_reset_input(void);

#ifdef __cplusplus
}
#endif

#endif
