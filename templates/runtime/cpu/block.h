// What passes between the driver, which is compiled once, and a nest's loops.
#pragma once

#include "opgen/runtime/nest.h"

namespace opgen::cpu {

enum class Mode : int8_t {
  kOff,     // not written, or not kept
  kDense,   // one element after another along a row
  kSame,    // read: one element for the whole row
  kStream,  // written: dense, and too large to be worth caching
  kAlong,   // reduced: each element into its own total in memory
  kAcross,  // reduced: each row into a total in memory
  kOnce,    // reduced: each row to its final value
};

// What a slot that is not at hand reads, for rows up to this long.
constexpr int64_t kZeroColumns = 1 << 18;

// A slot within a block. The driver copies rows that are strided, or of another
// dtype, to and from scratch memory, so loops never see them.
struct Access {
  char* data;
  int64_t row_step;     // in bytes; for an index, in elements
  int64_t column_step;  // likewise
  Mode mode;
  const Operand* table;
};

struct Block {
  int64_t rows, columns;
  const Access* slots;
  const Scalar* scalars;
  bool* out_of_range;
  // Memory to fetch meanwhile for the next tile, and its bytes for each
  // element.
  char* upcoming;
  int64_t upcoming_step;
};

// For an index too, whose `data` is a number.
inline char* Advance(char* data, int64_t bytes) {
  return reinterpret_cast<char*>(reinterpret_cast<intptr_t>(data) + bytes);
}

using LoopFunction = void (*)(const Block&);

OPGEN_API void RunNest(Call* call,
                       const NestInfo& info,
                       const LoopFunction* loops,
                       Binder* arguments);
OPGEN_API void Copy(Call* call, const Tensor& from, const Tensor& to);
// Adds each value to the element of `to` that its index names along `axis`.
OPGEN_API void ScatterAdd(Call* call,
                          const Tensor& to,
                          const Tensor& values,
                          const Tensor& indices,
                          int64_t axis);

// Copies rows of elements, converting them. Steps are in bytes.
struct Rows {
  char* data;
  int64_t row_step, column_step;
  DType dtype;
};
// Combines rows of totals-to-be into `to`, which has a step of 0 along the axis
// to reduce. Both are of one register type.
void FoldRows(const Rows& from,
              const Rows& to,
              int64_t rows,
              int64_t columns,
              Combine op);
void FillIdentity(char* data, int64_t bytes, DType dtype, Combine op);
OPGEN_API void CopyRows(const Rows& from,
                        const Rows& to,
                        int64_t rows,
                        int64_t columns);

}  // namespace opgen::cpu
