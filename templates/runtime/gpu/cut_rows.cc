// Decides whether the row kernel can run a launch, and cuts the rows for it.
#include "opgen/runtime/gpu/launch.h"

namespace opgen::gpu {
namespace {

constexpr int64_t kFewestThreads = 128;  // of a block
constexpr int64_t kPartThreads = 256;    // of a team that has no total

}  // namespace

// Whether a slot is what the row kernel was compiled for.
bool Launch::SuitsRows(int s) const {
  const SlotPlan& slot = slots_[s];
  const SlotInfo& info = info_.slots[s];
  const Operand& operand = operands_[s];
  for (const int* read = info.reads; slot.written && *read >= 0; ++read) {
    if (info_.slots[*read].role == Role::kKeep && !slots_[*read].written)
      return false;
  }
  const bool per_row = launcher_.row_kernel.per_row[s];
  if (info.role == Role::kReduce &&
      slot.use != (per_row ? Use::kTotal : Use::kAcross))
    return false;
  if (info.role >= Role::kStore && !slot.written) return false;

  // The sizes of totals are at most this, whatever memory they are given.
  const int64_t size = info.role == Role::kIndex    ? 1
                       : info.role == Role::kReduce ? 8
                                                    : SizeOf(operand.dtype);
  uint64_t address_bits =
      operand.internal ? 0 : reinterpret_cast<uintptr_t>(operand.data);
  for (int axis = 1; axis < rank_; ++axis) {
    if (slot.strides[axis] < 0 || slot.strides[axis] > UINT32_MAX / size)
      return false;
    address_bits |= slot.strides[axis] * size;
  }
  if (per_row) return slot.strides[0] == 0;
  if (slot.use == Use::kAcross) return true;
  const bool converts = info.storage == DType::kUndefined &&
                        operand.dtype != info.registers &&
                        !(info.registers == DType::kFloat32 && size == 2 &&
                          IsFloat(operand.dtype));
  // An index is aligned when its vectors start at a block of random bits.
  const int64_t piece =
      info.role == Role::kIndex ? 4 : Smaller(size * launcher_.lanes, kPiece);
  return slot.strides[0] == 1 && address_bits % piece == 0 && !converts;
}

bool Launch::CutIntoRows() {
  const RowKernel& kernel = launcher_.row_kernel;
  if (kernel.kernel == nullptr || rank_ > kRowRank ||
      extents_[0] % launcher_.lanes != 0 || extents_[0] > INT32_MAX ||
      Vectors() < 2 * kernel.vectors || AllVectors() > INT32_MAX ||
      OverwritesSharedInput())
    return false;
  for (int axis = 1; axis < rank_; ++axis) {
    if (IsWhole(axis)) return false;
  }
  if (InColumns()) return false;
  for (int s = 0; s < info_.slot_count; ++s) {
    if (IsUsed(s) && !SuitsRows(s)) return false;
  }
  RowGrid& rows = launcher_.rows;
  rows.loops = 0;
  for (int step = first_; step < end_; ++step) {
    const uint32_t loop = 1u << steps_[step].loop;
    if (rows.loops & loop) return false;
    rows.loops |= loop;
  }

  int64_t team = Ceil(Vectors(), kernel.vectors);
  // Only steps that pass totals to each other need a row in one cell.
  const int64_t most = whole_ == 0 ? kPartThreads : kernel.most_threads;
  if (!fused_ || whole_ == 0) team = Ceil(team, Ceil(team, most));
  team = team < kWarp ? PowerOfTwoFrom(team) : Ceil(team, kWarp) * kWarp;
  if (team > kernel.most_threads) return false;
  team_ = team, threads_ = Ceil(kFewestThreads, team) * team;
  width_ = team * kernel.vectors, height_ = 1;
  grid_.trips = grid_.depth = kernel.vectors;
  for (int axis = 0; axis < kRowRank - 1; ++axis) {
    rows.counts[axis] = DivisorOf<uint32_t>(axis == 0 ? Ceil(Vectors(), width_)
                                            : axis < rank_ ? extents_[axis]
                                                           : 1);
  }
  shared_bytes_ = 0;
  for (int s = 0; s < info_.slot_count; ++s) {
    views_[s] = {};
    views_[s].writer = -1, views_[s].shared = shared_bytes_;
    if (info_.slots[s].role == Role::kReduce) shared_bytes_ += kWarpTotals;
  }
  return true;
}

}  // namespace opgen::gpu
