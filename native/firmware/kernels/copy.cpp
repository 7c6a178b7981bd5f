// Copy and Fill: all that the data mover does.
#include <cstdlib>

#include "kernel_set.h"

namespace neutronkit {
namespace {

// Moves pieces of kWord to 2 * kWord bytes as two words that may overlap. For short pieces, a call
// to memmove would cost more than the move.
template <size_t kWord>
void move_short(uint8_t* to, ptrdiff_t to_step, const uint8_t* from, ptrdiff_t from_step,
                ptrdiff_t pieces, size_t bytes) {
  using Word = std::array<uint8_t, kWord>;
  if (bytes == kWord) {
    for (ptrdiff_t i = 0; i < pieces; ++i)
      store(to + i * to_step, load<Word>(from + i * from_step));
    return;
  }
  const ptrdiff_t tail = bytes - kWord;
  for (ptrdiff_t i = 0; i < pieces; ++i) {
    store(to + i * to_step, load<Word>(from + i * from_step));
    store(to + i * to_step + tail, load<Word>(from + i * from_step + tail));
  }
}

// On AMD's Zen 3, memmove is 14 times slower if the target's offset in its page is just beyond the
// source's. Where a model's constants lie is chance, so some runs of a program would be slow.
void move_long(uint8_t* to, const uint8_t* from, size_t bytes) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  if (within(ahead % 4096, 1, 31)) {
    move_short<16>(to, 32, from, 32, bytes / 32, 32);
    move_short<16>(to + bytes - 32, 0, from + bytes - 32, 0, 1, 32);
  } else {
    std::memmove(to, from, bytes);
  }
}

void move(uint8_t* to, ptrdiff_t to_step, const uint8_t* from, ptrdiff_t from_step,
          ptrdiff_t pieces, size_t bytes) {
  if (bytes < 2) return move_short<1>(to, to_step, from, from_step, pieces, bytes);
  if (bytes < 4) return move_short<2>(to, to_step, from, from_step, pieces, bytes);
  if (bytes < 8) return move_short<4>(to, to_step, from, from_step, pieces, bytes);
  if (bytes < 16) return move_short<8>(to, to_step, from, from_step, pieces, bytes);
  if (bytes <= 32) return move_short<16>(to, to_step, from, from_step, pieces, bytes);
  for (ptrdiff_t i = 0; i < pieces; ++i) move_long(to + i * to_step, from + i * from_step, bytes);
}

// Any order of the axes copies the same bytes. This one walks the output as it lies in memory,
// and then along the input if that is adjacent on another axis.
void order_axes(Operand& output, Operand& input) {
  if (output.ring_rows != 0 || input.ring_rows != 0) return;
  const auto swap_axes = [&](int a, int b) {
    for (Operand* operand : {&output, &input}) {
      std::swap(operand->shape[a], operand->shape[b]);
      std::swap(operand->strides[a], operand->strides[b]);
    }
  };
  const auto spacing = [&](int axis) {
    return output.shape[axis] == 1 ? INT64_MAX : std::abs(int64_t{output.strides[axis]});
  };
  for (int next = 1; next < 4; ++next) {
    for (int axis = next; axis > 0 && spacing(axis - 1) < spacing(axis); --axis)
      swap_axes(axis - 1, axis);
  }
  const int size = size_of(input.element);
  if (input.strides[3] == size || input.strides[2] == size ||
      input.strides[2] == int64_t{input.strides[3]} * input.shape[3]) {
    return;
  }
  for (int axis : {0, 1}) {
    if (input.strides[axis] == size && input.shape[axis] > input.shape[2]) swap_axes(axis, 2);
  }
}

}  // namespace

size_t check(const Copy& job) {
  require(present(job.input) && same_shape(job.input, job.output) &&
              size_of(job.input.element) == size_of(job.output.element),
          "the input and the output differ in shape or element size");
  return 0;
}

void run(const Copy& job, const Context& context) {
  const int size = size_of(job.output.element);
  Operand output = context[job.output], input = context[job.input];
  if (output.strides[3] != size || input.strides[3] != size) order_axes(output, input);
  for_each_run<2>({output, input}, [&](const Runs<2>& runs) {
    if (size == 1 && context.kernels->transpose && context.kernels->transpose(runs)) return;
    const auto& [to, from] = runs.of;
    if (to.step == size && from.step == size) {
      move(to.first, to.row_step, from.first, from.row_step, runs.rows, runs.count * size);
    } else if (runs.count < 8 && runs.count < runs.rows) {
      for (ptrdiff_t i = 0; i < runs.count; ++i) {
        move(to.at(0, i), to.row_step, from.at(0, i), from.row_step, runs.rows, size);
      }
    } else {
      for (ptrdiff_t row = 0; row < runs.rows; ++row) {
        move(to.at(row), to.step, from.at(row), from.step, runs.count, size);
      }
    }
  });
}

size_t check(const Fill& job) {
  require(present(job.output), "the output is missing");
  return 0;
}

void run(const Fill& job, const Context& context) {
  const Element element = job.output.element;
  const int size = size_of(element);
  for_each_run<1>({context[job.output]}, [=, value = job.value](const Runs<1> runs) {
    const auto& to = runs.of[0];
    for (ptrdiff_t row = 0; row < runs.rows; ++row) {
      if (to.step == size && (size == 1 || value == 0)) {
        std::memset(to.at(row), value, runs.count * size);
      } else {
        for (ptrdiff_t i = 0; i < runs.count; ++i) store_integer(to.at(row, i), element, value);
      }
    }
  });
}

}  // namespace neutronkit
