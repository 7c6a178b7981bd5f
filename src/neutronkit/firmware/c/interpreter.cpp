// The only file that touches TFLite Micro.
#include <new>

#include "nk_private.h"
//% if on_npu
#include "tensorflow/lite/micro/kernels/neutron/neutron.h"
//% endif
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
//% if variables
#include "tensorflow/lite/micro/micro_resource_variable.h"
//% endif

#ifndef NK_ARENA_BYTES  // an estimated {{ arena }}, and room for other builds of TFLite Micro
#define NK_ARENA_BYTES {{ reserved }}
#endif

#ifndef NK_ARENA_PLACE  // the NPU does not see what is in the CPU's cache
#if defined(__ZEPHYR__) && defined(CONFIG_NOCACHE_MEMORY)
#include <zephyr/linker/section_tags.h>
#define NK_ARENA_PLACE __nocache
#elif defined(TENSORARENA_NONCACHE)
#define NK_ARENA_PLACE __attribute__((section("NonCacheable")))
#else
#define NK_ARENA_PLACE
#endif
#endif

namespace {

using Interpreter = tflite::MicroInterpreter;
using Resolver = tflite::MicroMutableOpResolver<{{ [methods | length + on_npu, 1] | max }}>;

alignas(16) NK_ARENA_PLACE uint8_t arena[NK_ARENA_BYTES];

// Built in place, so that nothing has to run before main or after it.
alignas(Resolver) uint8_t resolver_memory[sizeof(Resolver)];
alignas(Interpreter) uint8_t interpreter_memory[sizeof(Interpreter)];
Interpreter *interpreter;

const Resolver &new_resolver() {
    Resolver *resolver = ::new (resolver_memory) Resolver;
//% for method in methods
    resolver->{{ method }}();
//% endfor
//% if on_npu
    resolver->AddCustom(tflite::GetString_NEUTRON_GRAPH(), tflite::Register_NEUTRON_GRAPH());
//% endif
    return *resolver;
}

}  // namespace

int nk_interpreter_start(void *inputs[NK_INPUTS], const void *outputs[NK_OUTPUTS]) {
    if (interpreter) interpreter->~Interpreter();
    tflite::MicroAllocator *allocator = tflite::MicroAllocator::Create(arena, sizeof arena);
//% if variables
    auto *variables = tflite::MicroResourceVariables::Create(allocator, {{ variables }});
//% endif
    interpreter = ::new (interpreter_memory)
        Interpreter(tflite::GetModel(nk_model_data), new_resolver(), allocator{{ ", variables" if variables }});
    if (interpreter->AllocateTensors() != kTfLiteOk) {
        interpreter = nullptr;  // its destructor would free kernels that never started
        return 0;
    }
    for (int i = 0; i < NK_INPUTS; i++) inputs[i] = interpreter->input(i)->data.data;
    for (int i = 0; i < NK_OUTPUTS; i++) outputs[i] = interpreter->output(i)->data.data;
    return 1;
}

int nk_interpreter_invoke(void) { return interpreter->Invoke() == kTfLiteOk; }

size_t nk_arena_used(void) { return interpreter ? interpreter->arena_used_bytes() : 0; }
