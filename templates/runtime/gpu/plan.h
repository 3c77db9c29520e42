// What passes between the planner, which is compiled once, and a nest's
// kernels.
//
// A launch cuts its index space into cells, each for a team of threads. A
// thread takes several vectors of neighbouring elements, and runs each step
// over them. A nest has up to two kernels:
//   rows.h   takes dense, aligned rows, and holds them in registers;
//   tiles.h  takes any layout. A cell is a tile of the innermost axis and one
//            other, and passes through shared memory.
#pragma once

#include <cuda_runtime.h>

#include "opgen/runtime/nest.h"

namespace opgen::gpu {

constexpr int kWarp = 32, kTileThreads = 256;
constexpr int kRowRank = 4;  // the axes that the row kernel can walk
// The shared memory in which its warps pass a total on, with two turns.
constexpr int kWarpTotals = 2 * kWarp * sizeof(int64_t);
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
  kFetch,   // read from global memory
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
  // Set where a vector is one wide piece, and a thread's lie evenly apart. For
  // the row kernel, it leads to a team's next row.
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

// What the row kernel needs besides. Its cells are parts of one row.
struct RowGrid {
  Divisor<uint32_t> counts[kRowRank - 1];
  uint32_t loops;  // a bit for each that runs; 0 for the tile kernel
};

template <int kSlots, int kScalars>
struct Plan {
  Grid grid;
  RowGrid rows;
  View views[kSlots];
  StepPlan steps[kSlots];
  Scalar scalars[kScalars + 1];
};

// What a row kernel was compiled for.
struct RowKernel {
  const void* kernel = nullptr;  // null if the nest has none
  int vectors = 0;               // for each thread
  int most_threads = 0;
  const bool* per_row = nullptr;  // for each slot
};

// A nest's kernels, and the parts of their parameter for the planner to fill
// in.
struct Launcher {
  const NestInfo& info;
  int lanes;
  const void* tile_kernel;
  RowKernel row_kernel;
  cudaError_t (*launch)(const cudaLaunchConfig_t& config,
                        const void* kernel,
                        const void* plan);
  const void* plan;
  Grid& grid;
  RowGrid& rows;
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
