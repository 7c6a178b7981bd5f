/* {{ "The model as NXP's compiler wrote it." if on_npu else "The INT8 model. It runs on the CPU: see README.md." }} */
#include "nk_private.h"

#ifndef NK_MODEL_PLACE /* such as a section in RAM or in external flash */
#define NK_MODEL_PLACE
#endif

NK_MODEL_PLACE __attribute__((aligned(16))) const uint8_t nk_model_data[{{ model | length }}] = {
{{ model | bytes_ }}
};
