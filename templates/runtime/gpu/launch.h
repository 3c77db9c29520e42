// The planner's state for one launch.
#pragma once

#include <vector>

#include "opgen/runtime/gpu/memory.h"
#include "opgen/runtime/gpu/plan.h"

namespace opgen::gpu {

// The shared memory that a block may have without asking. It leaves room for
// several blocks on a multiprocessor.
constexpr int64_t kUsualShared = 48 << 10;

// A set of axes; bit 0 is the innermost.
using Axes = unsigned;

inline int64_t Ceil(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline int CeilLog2(int64_t n) {
  return n <= 1 ? 0 : 64 - __builtin_clzll(n - 1);
}

inline int64_t PowerOfTwoFrom(int64_t n) { return int64_t{1} << CeilLog2(n); }

template <typename U>
Divisor<U> DivisorOf(U value) {
  using Wide = std::conditional_t<sizeof(U) == 4, uint64_t, __uint128_t>;
  const int shift = CeilLog2(value);
  const Wide excess = (Wide{1} << shift) - value;
  return {value, U(excess ? (excess << 8 * sizeof(U)) / value + 1 : 1), shift};
}

inline int64_t Attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  Check(cudaGetDevice(&device), "find the current device");
  Check(cudaDeviceGetAttribute(&value, attribute, device),
        "describe the device");
  return value;
}

// One launch: some sinks of the steps from `first` to `end`.
class Launch {
 public:
  static constexpr Axes kAllSinks = ~Axes{0};

  // `only` picks the sinks that reduce just those axes.
  Launch(Call* call,
         const Launcher& launcher,
         Binder* arguments,
         int first,
         int end,
         Axes only = kAllSinks)
      : call_(call),
        launcher_(launcher),
        info_(launcher.info),
        operands_(arguments->operands),
        steps_(arguments->steps),
        grid_(launcher.grid),
        views_(launcher.views),
        first_(first),
        end_(end),
        only_(only),
        slots_(info_.slot_count) {}

  // Runs these sinks, unless they cannot share a launch.
  bool TryToRun();

 private:
  struct SlotPlan {
    bool written, read;
    bool in_shared;
    Use use;
    int64_t strides[kMaxRank];  // in elements, along the merged axes
  };

  // In planner.cc.
  bool Survey(bool keeps);
  bool ChooseWholeAxes();
  void MergeAxes();
  bool OverwritesSharedInput() const;
  void FillGrid();
  void FillView(int s, int64_t teams);
  void Start(const void* kernel);

  // In cut_rows.cc.
  bool SuitsRows(int s) const;
  bool CutIntoRows();

  // In cut_tiles.cc.
  bool CutToFuse();
  void Cut();
  void Tile(int64_t width, int64_t height, int64_t trips);
  int64_t UsualTrips() const;
  int64_t LayOutShared();

  bool IsWhole(int axis) const { return whole_ >> source_[axis] & 1; }
  bool InRows() const { return launcher_.rows.loops != 0; }
  bool IsUsed(int s) const { return slots_[s].written || slots_[s].read; }
  // Whether neighbouring lanes go into different totals.
  bool InColumns() const { return whole_ != 0 && !IsWhole(0); }
  int64_t Vectors() const { return Ceil(extents_[0], launcher_.lanes); }
  int64_t AllVectors() const {
    return space_.Count() / extents_[0] * Vectors();
  }

  Call* call_;
  const Launcher& launcher_;
  const NestInfo& info_;
  Operand* operands_;
  const Step* steps_;
  Grid& grid_;
  View* views_;
  const int first_, end_;
  const Axes only_;
  std::vector<SlotPlan> slots_;

  Extents space_;
  Axes axes_ = 0;   // those of the space that are longer than 1
  Axes whole_ = 0;  // those that totals reduce, or that some step lacks
  bool fused_ = false;
  int rank_ = 0;
  int source_[kMaxRank];
  int64_t extents_[kMaxRank];
  int64_t width_ = 0, height_ = 0, team_ = 0, threads_ = kTileThreads;
  int64_t shared_bytes_ = 0;
  std::vector<std::pair<int, Operand>> parts_;
};

}  // namespace opgen::gpu
