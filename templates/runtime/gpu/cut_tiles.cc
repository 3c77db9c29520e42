// Cuts a launch's space into tiles that fit in shared memory.
#include <algorithm>

#include "opgen/runtime/gpu/launch.h"

namespace opgen::gpu {
namespace {

constexpr int64_t kFusedShared = 100 << 10;  // leaves room for two blocks
constexpr int kDepth = 8;  // trips whose loads are in flight together
constexpr int64_t kEnoughBlocks = 1024;                // to fill a large GPU
constexpr int64_t kFewestTrips = 8, kMostTrips = 256;  // of a part of a total
constexpr int kLine = 8;  // vectors in a cache line

}  // namespace

// A small tensor is spread over more threads.
int64_t Launch::UsualTrips() const {
  const int64_t trips = AllVectors() / (kTileThreads * kEnoughBlocks) + 1;
  return Smaller(PowerOfTwoFrom(trips), kDepth);
}

// Gives a tile a team that covers it in about that many trips.
void Launch::Tile(int64_t width, int64_t height, int64_t trips) {
  width_ = width, height_ = height;
  const int64_t least =
      InColumns() ? width : Smaller(PowerOfTwoFrom(width), kLine);
  team_ =
      std::clamp(PowerOfTwoFrom(Ceil(width * height, trips)), least, threads_);
  grid_.trips = Ceil(width * height, team_);
  grid_.depth = fused_ ? grid_.trips : Smaller(grid_.trips, kDepth);
  shared_bytes_ = LayOutShared();
}

int64_t Launch::LayOutShared() {
  int64_t total = 0;
  for (int s = 0; s < info_.slot_count; ++s) {
    const SlotPlan& slot = slots_[s];
    View& view = views_[s];
    view = {};
    view.shared = view.writer = -1;
    view.same = slot.strides[0] == 0;
    if (!slot.in_shared) continue;
    const DType dtype =
        slot.written ? info_.slots[s].registers : operands_[s].dtype;
    const int64_t bytes =
        threads_ * SizeOf(dtype) * (view.same ? 1 : launcher_.lanes);
    const bool constant = (height_ == 1 || slot.strides[1] == 0) &&
                          (view.same || team_ % width_ == 0);
    view.shared = total;
    view.trip_bytes = constant ? 0 : bytes;
    total += constant ? bytes : bytes * grid_.depth;
  }
  return total;
}

// Looks for a tile that spans the whole axes and fits in shared memory.
bool Launch::CutToFuse() {
  for (int axis = 2; axis < rank_; ++axis) {
    if (IsWhole(axis)) return false;
  }
  const int64_t height = IsWhole(1) ? extents_[1] : 1;
  int64_t width =
      InColumns() ? Smaller(PowerOfTwoFrom(Vectors()), kWarp) : Vectors();
  if (whole_ != 0 && (InColumns() ? 1 : width) * height > kFusedShared)
    return false;
  for (int64_t trips = UsualTrips();;) {
    if (whole_ != 0) {
      Tile(width, height, trips);
    } else {
      const int64_t vectors = threads_ * trips,
                    across = Smaller(width, vectors);
      Tile(across, Smaller(extents_[1], vectors / across), trips);
    }
    if (shared_bytes_ <= kUsualShared) return true;
    const int64_t limit = Smaller(
        kFusedShared, Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
    // Every cell costs a thread some setting up, so a smaller block is better
    // than fewer trips.
    if (shared_bytes_ <= limit && team_ < threads_) {
      threads_ /= 2;
      shared_bytes_ = LayOutShared();
      return true;
    }
    if (trips > 1) {
      trips /= 2;
    } else if (InColumns() && width > kLine) {
      width /= 2;
    } else if (shared_bytes_ <= limit) {
      return true;
    } else if (InColumns() && width > 2) {
      width /= 2;
    } else {
      return false;
    }
  }
}

// Cuts a lone step's space, along the axes that it reduces too.
void Launch::Cut() {
  // Tall, narrow tiles reduce a small tensor's columns in one launch.
  const bool small = AllVectors() <= 2 * kTileThreads * kEnoughBlocks;
  const int64_t widest = small ? kLine : kWarp;
  for (;; threads_ /= 2) {
    int64_t trips = UsualTrips();
    if (whole_ != 0) {
      trips = std::clamp(Ceil(AllVectors(), threads_ * kEnoughBlocks / 2),
                         InColumns() ? 2 * kFewestTrips : kFewestTrips,
                         kMostTrips);
    }
    const int64_t vectors = threads_ * trips;
    // Equal parts balance the blocks, and whole warps' worth stay aligned.
    const auto part = [](int64_t extent, int64_t most, int64_t unit) {
      return extent <= most
                 ? extent
                 : Ceil(Ceil(extent, Ceil(extent, most)), unit) * unit;
    };
    const int64_t width = InColumns()
                              ? Smaller(PowerOfTwoFrom(Vectors()), widest)
                              : part(Vectors(), vectors, kWarp);
    const bool spans =
        (whole_ == 0 || IsWhole(1)) && (InColumns() || width == Vectors());
    Tile(
        width, spans ? part(extents_[1], vectors / width, 1) : 1, UsualTrips());
    while (shared_bytes_ > kUsualShared && grid_.depth > 1) {
      grid_.depth /= 2;
      shared_bytes_ = LayOutShared();
    }
    if (shared_bytes_ <= kUsualShared || threads_ == kWarp) return;
  }
}

}  // namespace opgen::gpu
