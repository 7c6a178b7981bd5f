// The primitives of vector/prelude.h for AVX2.
#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

#include "kernels/vector/prelude.h"

NEUTRONKIT_BEGIN_TARGET("avx2")
namespace neutronkit {
namespace avx2 {

typedef int32_t Ints __attribute__((vector_size(32)));
typedef int16_t Words __attribute__((vector_size(32)));
typedef int8_t Bytes __attribute__((vector_size(32)));
using Raw = __m256i;

constexpr int kInputOffset = 128;
constexpr int kWindowAlignment = 2;
constexpr int kTileRows[] = {4};

#include "kernels/vector/registers.h"
#include "kernels/x86/scale.h"

inline Longs multiply_even(Ints a, Ints b) { return Longs(_mm256_mul_epi32(Raw(a), Raw(b))); }
inline Ints odd_lanes(Ints a) { return Ints(_mm256_shuffle_epi32(Raw(a), 0xF5)); }
inline Ints high_halves(Longs even, Longs odd) {
  return Ints(_mm256_blend_epi32(Raw(odd_lanes(Ints(even))), Raw(odd), 0xAA));
}

inline Part load_part(const uint8_t* from, ptrdiff_t count) {
  return load_part_by_words(from, count);
}
inline void store_part(uint8_t* to, Part part, ptrdiff_t count) {
  store_part_by_words(to, part, count);
}

template <int kIndex>
Part part(Bytes bytes) {
  return Part(_mm256_extracti128_si256(Raw(bytes), kIndex));
}

inline Bytes load_first(const uint8_t* from, ptrdiff_t count) {
  if (count >= 32) return load_vector<Bytes>(from);
  const Part high = count > 16 ? load_part(from + 16, count - 16) : Part{};
  return Bytes(_mm256_set_m128i(__m128i(high), __m128i(load_part(from, count))));
}

inline void store_first(uint8_t* to, Bytes bytes, ptrdiff_t count) {
  if (count >= 32) return store_vector(to, bytes);
  store_part(to, part<0>(bytes), count);
  if (count > 16) store_part(to + 16, part<1>(bytes), count - 16);
}

template <int kQuarter>
Ints widen(Bytes bytes) {
  const __m128i half = __m128i(part<kQuarter / 2>(bytes));
  return Ints(_mm256_cvtepi8_epi32(kQuarter % 2 ? _mm_unpackhi_epi64(half, half) : half));
}

// Packs and unpacks work within 128-bit lanes, so 32-bit words are put back in order.
inline Raw after_packing(Raw x) {
  return _mm256_permutevar8x32_epi32(x, Raw(Ints{0, 4, 1, 5, 2, 6, 3, 7}));
}

inline Bytes narrow(Ints a, Ints b, Ints c, Ints d, Words zero_point) {
  const Raw low = _mm256_adds_epi16(_mm256_packs_epi32(Raw(a), Raw(b)), Raw(zero_point));
  const Raw high = _mm256_adds_epi16(_mm256_packs_epi32(Raw(c), Raw(d)), Raw(zero_point));
  return Bytes(after_packing(_mm256_packs_epi16(low, high)));
}

inline Octets narrow_unsigned(Ints a, Ints b, Ints c, Ints d) {
  const Raw low = _mm256_packs_epi32(Raw(a), Raw(b)), high = _mm256_packs_epi32(Raw(c), Raw(d));
  return Octets(after_packing(_mm256_packus_epi16(low, high)));
}

inline void interleave(uint8_t* to, Bytes a, Bytes b, Bytes c, Bytes d) {
  const Ints order = {0, 2, 4, 6, 1, 3, 5, 7};
  const auto reordered = [&](Bytes x) { return _mm256_permutevar8x32_epi32(Raw(x), Raw(order)); };
  const Raw p = reordered(a), q = reordered(b), r = reordered(c), s = reordered(d);
  const Raw pq_low = _mm256_unpacklo_epi8(p, q), pq_high = _mm256_unpackhi_epi8(p, q);
  const Raw rs_low = _mm256_unpacklo_epi8(r, s), rs_high = _mm256_unpackhi_epi8(r, s);
  store_vector(to, _mm256_unpacklo_epi16(pq_low, rs_low));
  store_vector(to + 32, _mm256_unpackhi_epi16(pq_low, rs_low));
  store_vector(to + 64, _mm256_unpacklo_epi16(pq_high, rs_high));
  store_vector(to + 96, _mm256_unpackhi_epi16(pq_high, rs_high));
}

inline Ints widen_words(Bytes x) { return Ints(_mm256_cvtepi16_epi32(__m128i(part<0>(x)))); }
inline Bytes narrow_to_words(Ints x) {
  return Bytes(_mm256_permute4x64_epi64(_mm256_packs_epi32(Raw(x), Raw(x)), 0xD8));
}

template <int kHalf>
Doubles to_doubles(Ints x) {
  return Doubles(_mm256_cvtepi32_pd(__m128i(part<kHalf>(Bytes(x)))));
}

inline Ints join(HalfInts low, HalfInts high) {
  return Ints(_mm256_set_m128i(__m128i(high), __m128i(low)));
}

inline Ints add_pairs(Ints a, Ints b) {
  return Ints(_mm256_permute4x64_epi64(_mm256_hadd_epi32(Raw(a), Raw(b)), 0xD8));
}

inline bool any_negative(Ints x) { return _mm256_movemask_ps(__m256(x)) != 0; }

// A shuffle looks up 16 entries, and gives zero where the index has its top bit set. So two cover
// that bit, and blends choose by the three below it.
inline Bytes look_up(const Bytes (&table)[8], Bytes index) {
  const auto shuffled = [&](int i, Bytes by) {
    const auto entries = load_vector<__m128i>(reinterpret_cast<const uint8_t*>(table) + 16 * i);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), Raw(by));
  };
  const auto row = [&](int i) { return shuffled(i, index) | shuffled(i + 8, index ^ INT8_MIN); };
  const auto by_bit = [&](int bit, Raw clear, Raw set) {
    return _mm256_blendv_epi8(clear, set, _mm256_slli_epi16(Raw(index), 7 - bit));
  };
  const auto two_rows = [&](int i) { return by_bit(4, row(i), row(i + 1)); };
  const auto four_rows = [&](int i) { return by_bit(5, two_rows(i), two_rows(i + 2)); };
  return Bytes(by_bit(6, four_rows(0), four_rows(4)));
}

// AVX2's multiply of bytes saturates. So the even and the odd bytes are multiplied as int16.
struct Halves {
  Raw even, odd;
};
using Weights = Halves;
using Inputs = Halves;

inline Weights load_weights(const uint8_t* from) {
  const Raw bytes = load_vector<Raw>(from);
  return {_mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8), _mm256_srai_epi16(bytes, 8)};
}

inline Inputs load_inputs(const uint8_t* from) {
  const Raw bytes = load_vector<Raw>(from);
  return {bytes & _mm256_set1_epi16(0xFF), _mm256_srli_epi16(bytes, 8)};
}

// Splits staged inputs once, for all the blocks that will read them.
inline void spread_inputs(uint8_t* staged, ptrdiff_t bytes) {
  for (ptrdiff_t i = 0; i < bytes; i += kBytes) {
    const Inputs inputs = load_inputs(staged + i);
    store_vector(staged + i, inputs.even);
    store_vector(staged + i + kStageBytes, inputs.odd);
  }
}

// As floats, or GCC goes through a general register.
inline Inputs broadcast_inputs(const uint8_t* from) {
  return {Raw(_mm256_set1_ps(load<float>(from))),
          Raw(_mm256_set1_ps(load<float>(from + kStageBytes)))};
}

// A tile leaves no register to spare. Given the additions, GCC reorders them and spills a sum.
inline Ints dot(Ints sums, Inputs inputs, Weights weights) {
  __asm__("vpaddd %1, %0, %0\n\tvpaddd %2, %0, %0"
          : "+&x"(sums)
          : "x"(_mm256_madd_epi16(inputs.even, weights.even)),
            "x"(_mm256_madd_epi16(inputs.odd, weights.odd)));
  return sums;
}

#include "kernels/vector/kernels.h"

}  // namespace avx2

const KernelSet kAvx2 = avx2::kernel_set("avx2");

}  // namespace neutronkit
NEUTRONKIT_END_TARGET

#endif
