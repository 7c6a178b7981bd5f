// Helpers that are the same in every instruction set. Included after the types, and before the
// primitives; see prelude.h.

constexpr int kBytes = sizeof(Bytes);
constexpr int kLanes = kBytes / 4;
constexpr int kBlockRegisters = kBlockChannels / kLanes;  // Ints in a block of channels
constexpr int kHalfBlock = ceil_div(kBlockRegisters, 2);  // and in half a block
constexpr int kParts = kBytes / kBlockChannels;           // blocks in a Bytes

typedef uint32_t Unsigneds __attribute__((vector_size(kBytes)));
typedef uint8_t Octets __attribute__((vector_size(kBytes)));
typedef float Floats __attribute__((vector_size(kBytes)));
typedef double Doubles __attribute__((vector_size(kBytes)));
typedef int32_t HalfInts __attribute__((vector_size(kBytes / 2)));

template <class Vector>
Vector load_vector(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
void store_vector(void* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

template <class Vector>
Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}

inline Ints splat(int32_t value) { return Ints{} + value; }
inline Bytes splat_byte(int value) { return Bytes{} + static_cast<int8_t>(value); }

// These wrap.
inline Ints add(Ints a, Ints b) { return Ints(Unsigneds(a) + Unsigneds(b)); }
inline Ints subtract(Ints a, Ints b) { return Ints(Unsigneds(a) - Unsigneds(b)); }
inline Ints multiply(Ints a, Ints b) { return Ints(Unsigneds(a) * Unsigneds(b)); }
inline Ints shift_left(Ints a, Ints bits) { return Ints(Unsigneds(a) << Unsigneds(bits)); }

// Calls f(0) to f(kCount - 1) with constants, so that arrays indexed by them stay in registers.
template <class F, int... kIndex>
NEUTRONKIT_INLINE void unroll(F&& f, std::integer_sequence<int, kIndex...>) {
  (f(std::integral_constant<int, kIndex>{}), ...);
}

template <int kCount, class F>
NEUTRONKIT_INLINE void unroll(F&& f) {
  unroll(f, std::make_integer_sequence<int, kCount>{});
}

// Stops the compiler from putting off the computation of `value` until its use.
template <class Vector>
Vector now(Vector value) {
#ifdef __x86_64__  // compilers for Arm order instructions by themselves
  __asm__ volatile("" : "+v"(value));
#endif
  return value;
}
