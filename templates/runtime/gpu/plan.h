// What passes between the planner, which is compiled once, and a nest's kernel.
//
// A launch cuts its index space into cells. A cell is a tile of the innermost
// axis and one other, and belongs to a team of threads. On each trip, a thread
// takes a vector of neighbouring elements. It first copies the inputs of
// several trips to shared memory, so that many loads are in flight, and then
// runs each step over them. What passes between steps stays there too.
#pragma once

#include <cuda_runtime.h>

#include "opgen/runtime/nest.h"

namespace opgen::gpu {

constexpr int kMostThreads = 256, kWarp = 32;
constexpr int kPiece = 16;  // the bytes of the widest access

// Divides by multiplying (Granlund and Montgomery), for dividends whose top bit
// is clear.
template <typename U>
struct Divisor {
  U value, magic;
  int shift;
};

enum class Use : int8_t {
  kNone,    // an index, a table, or a slot that this launch leaves alone
  kFetch,   // copied from global to shared memory
  kValue,   // written element for element
  kTotal,   // reduced within each cell
  kAcross,  // summed over the cells that a team takes, element for element
};

// A slot in one launch.
struct View {
  char* data;  // null for what stays in shared memory
  // In bytes; for an index, in elements.
  int64_t lane_stride, row_stride, cell_strides[kMaxRank];
  // A table's axis. Sums across cells have such a stride for each team.
  int64_t table_stride, table_extent;
  // Set where a vector is one wide piece, and a thread's lie evenly apart.
  int64_t trip_stride;
  DType dtype;
  int32_t shared;      // where it starts in shared memory, or -1
  int32_t trip_bytes;  // 0 if a thread's trips all see the same elements
  int16_t writer;      // the step, or -1
  Use use;
  int8_t size;    // of an element
  bool same;      // all lanes are one element, so shared memory holds just that
  bool wide;      // whole vectors are dense and aligned in global memory
  bool streamed;  // no other cell reads the same elements
};

struct StepPlan {
  int16_t loop;
  bool once;  // it lacks the reduced axes, so it takes one trip
};

struct Grid {
  uint64_t cells;
  Divisor<uint64_t> counts[kMaxRank];  // of cells along each axis
  int64_t columns, rows;               // the extents of the tile's two axes
  Divisor<uint32_t> width;             // of a tile, in vectors
  int rank, height;
  int team_shift;  // a team has 2^team_shift threads
  int peers;  // the bits of threadIdx.x in which those who share a total differ
  int trips, depth;  // for a cell, and between two fetches
  int step_count;
  bool sums_across;  // some slot's use is kAcross
  bool fenced;  // a team must have fetched before any of its threads stores
};

template <int kSlots, int kScalars>
struct Plan {
  Grid grid;
  View views[kSlots];
  StepPlan steps[kSlots];
  Scalar scalars[kScalars + 1];
};

// A nest's kernel, and the parts of its parameter for the planner to fill in.
struct Launcher {
  const NestInfo& info;
  int lanes;
  const void* kernel;
  cudaError_t (*launch)(const cudaLaunchConfig_t& config, const void* plan);
  const void* plan;
  Grid& grid;
  View* views;
  StepPlan* steps;
};

OPGEN_API void RunNest(Call* call, const Launcher& launcher, Binder* arguments);
OPGEN_API void Copy(Call* call, const Tensor& from, const Tensor& to);
// Adds each value to the element of `to` that its index names along `axis`. An
// index that is out of range adds nothing.
OPGEN_API void ScatterAdd(Call* call,
                          const Tensor& to,
                          const Tensor& values,
                          const Tensor& indices,
                          int64_t axis);

// Reduces `parts` to the shape of `result`, in an order that the shapes decide.
void CombineParts(Call* call,
                  Combine op,
                  const Operand& parts,
                  const Operand& result);
// Writes what a reduction of no elements gives.
void FillIdentity(Call* call, Combine op, const Operand& result);

}  // namespace opgen::gpu
